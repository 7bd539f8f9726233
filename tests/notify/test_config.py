import pytest
from click.testing import CliRunner

from watchdog.cli.main import main
from watchdog.errors import ConfigError
from watchdog.plugins import load_config

HOOK = {"url": "http://127.0.0.1:1/in"}
MAIL = {"host": "127.0.0.1", "from": "gpus@example.org", "to": ["ops@example.org"]}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"webhook": [HOOK, HOOK]}, "Give each its own name"),
        (
            {"webhook": [HOOK | {"name": "slack"}], "slack": [HOOK]},
            "webhook[1].name is also the name of slack[1]",
        ),
        ({"webhook": [HOOK | {"kinds": ["gpu-idle"]}]}, "matches no kind of alert"),
        ({"webhook": [HOOK | {"kinds": ["resolved"]}]}, "lets nothing through"),
        ({"webhook": [HOOK | {"kinds": []}]}, "lets nothing through"),
        ({"webhook": [HOOK | {"match": {"lane": "gpc"}}]}, "matches no lane"),
        ({"webhook": [HOOK | {"secret": "s3cret-thing"}]}, "Did you mean secret_file?"),
        ({"webhook": [HOOK | {"quiet_hours": "22:00-07:00"}]}, "quiet_hours is not a known key"),
        ({"webhook": [{}]}, "there is no web address"),
        ({"webhook": [{"url": "hooks.example.org/s3cret-thing"}]}, "url is not a web address"),
        ({"webhook": [{"url_file": "https://example.org/s3cret-thing"}]}, "url_file names cannot be read"),
        ({"alertmanager": [{"url": ["me:s3cret-thing@am:9093"]}]}, "url[1] is not a web address"),
        ({"alertmanager": [{"url": []}]}, "url is empty"),
        ({"slack": [{}]}, "Set $SLACK_WEBHOOK_URL"),
        ({"slack": [{"channel": "C1"}]}, "there is no bot token"),
        ({"slack": [{"token_file": "token"}]}, "channel is missing"),
        ({"slack": [HOOK | {"channel": "C1"}]}, "channel is for a bot"),
        ({"slack": [HOOK | {"quiet_hours": "22:00-07:00"}]}, "time_zone is missing"),
        ({"email": [MAIL | {"host": "smtp.example.org:587"}]}, "port is a key of its own"),
        ({"email": [MAIL | {"to": ["a@example.org\nBcc: b@example.org"]}]}, "is not one e-mail address"),
        ({"email": [MAIL | {"host": "smtp://me:s3cret-thing@example.org"}]}, "host is not a host"),
        ({"email": [MAIL | {"to": []}]}, "to is missing"),
        ({"email": [MAIL | {"form": "x"}]}, "Did you mean from?"),
        ({"email": [MAIL | {"owner_address": "{user}@example.org"}]}, "with {owner} before the @"),
        ({"email": [MAIL | {"owner_address": "ops@{owner}"}]}, "with {owner} before the @"),
        ({"email": [MAIL | {"user": "gpus"}]}, "there is no password"),
        ({"email": [MAIL | {"user": "gpus", "tls": "none"}]}, "in the clear"),
        ({"email": [MAIL | {"tls": True}]}, "is not a choice"),
    ],
)
def test_a_mistake_is_named_and_shows_no_secret(configure, keys, said):
    with pytest.raises(ConfigError) as refused:
        configure(**keys)
    assert (said in str(refused.value), "s3cret" in str(refused.value)) == (True, False), refused.value


def test_telegram_takes_the_common_keys_too(configure, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:token-of-the-bot")
    [table] = configure(telegram={"chat_id": 1, "name": "phone", "loud_only": True}).destinations
    assert (table.title, table.loud_only) == ("phone", True)


def test_a_credential_serves_the_table_that_needs_it(configure, tmp_path):
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/slack_bot_token").write_text("xoxb-the-token\n")
    (tmp_path / "credentials/slack_webhook_url").write_text("http://127.0.0.1:1/in\n")
    hook, bot = configure(slack=[{"name": "hook"}, {"name": "bot", "channel": "C1"}]).destinations
    assert (hook.url_file.name, bot.token_file.name) == ("slack_webhook_url", "slack_bot_token")


def test_init_writes_tables_that_load(tmp_path):
    names, path = ["slack", "email", "webhook", "alertmanager"], tmp_path / "new.toml"
    done = CliRunner().invoke(main, ["init", "host=127.0.0.1", *names, "--config", str(path)])
    assert "Replace the example values" in done.output
    assert [table.title for table in load_config(path).destinations] == names
