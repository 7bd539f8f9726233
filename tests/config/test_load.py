from pathlib import Path

import pytest

from tests.support.timeline import gpus
from watchdog.config.values import parse_duration, parse_target
from watchdog.destinations.telegram.settings import TOKEN as TELEGRAM_TOKEN
from watchdog.errors import ConfigError
from watchdog.lanes.runpod.spec import API_KEY as RUNPOD_KEY
from watchdog.plugins import load_config

TOKEN = "123456789:AAEhBOweik6ad9r_QXMENQjcrGbqCr4K-4s"
HOST = '[[host]]\nname = "lab"\n'


def test_the_example_loads_and_so_does_every_line_that_it_comments_out(read):
    text = (Path(__file__).parents[2] / "config.example.toml").read_text()
    assert {
        lane.section for lane in load_config(Path(__file__).parents[2] / "config.example.toml").lanes
    } >= {
        "gcp",
        "runpod",
        "slurm",
        "host",
    }
    opened = Path.home() / "opened.toml"
    opened.write_text(
        "\n".join(line[1:] if line[:1] == "#" and line[1:2].strip() else line for line in text.splitlines())
    )
    assert load_config(opened).settings.rule


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("500ms", 0.5),
        ("90s", 90),
        ("1h30m", 5400),
        ("2 hours", 7200),
        (" 1.5H ", 5400),
        ("1h 5 min", 3900),
        (0, 0),
        ("0", 0),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", [30, "30", 1.5, "", "-5m", "1h30", "m", "5 parsecs", True, "1,5h", "nan"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="Write"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("lab-1", (None, "lab-1", None)),
        ("ml@corp@lab.example.org:2222", ("ml@corp", "lab.example.org", 2222)),
        ("[::1]:22", (None, "::1", 22)),
        ("fe80::1", (None, "fe80::1", None)),
    ],
)
def test_ssh_addresses(text, parts):
    assert parse_target(text) == parts


@pytest.mark.parametrize("text", ["-oProxyCommand=x", "a b", "a:0", "a:99999", "a;b", ""])
def test_what_is_no_ssh_address(text):
    with pytest.raises(ValueError, match="not an SSH address"):
        parse_target(text)


def test_all_mistakes_come_at_once_each_with_its_key_and_fix(mistakes, monkeypatch):
    monkeypatch.setenv("EPM_GPU_IDLE_ADVISORY_MIN", "soon")
    assert mistakes("""
        sample_evry = "1m"
        idle_percent = 3
        [policy]
        advisory_after = 30
        [telegram]
        chat_id = "my group"
        [[gcp]]
        connect = "magic"
        [[host]]
        name = "a"
        [[host]]
        name = "a"
        ssh = { key_file = "nowhere" }
    """) == [
        'policy.advisory_after = 30 has no unit. Write "30m" for minutes or "30s" for seconds.',
        'telegram.chat_id = "my group" is not a chat id. Write its number, such as -1001234567890, or "@channelname".',
        "gcp[1].project is missing. Add it.",
        "gcp[1].connect = \"magic\" is not a choice. Write 'auto', 'external', 'internal' or 'iap'.",
        'host[2].ssh.key_file = "nowhere" cannot be read (No such file or directory). Check the path and its owner.',
        "sample_evry is not a known key. Did you mean sample_every?",
        "idle_percent is not a known key. Did you mean to put it under [policy]?",
        "host[2].name is the same as in host[1]. Give each its own name.",
        "telegram: there is no bot token. Set $TELEGRAM_BOT_TOKEN, or name a file in token_file.",
        "EPM_GPU_IDLE_ADVISORY_MIN=soon is not a number of minutes. Write one like 30 or 7.5.",
    ]


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("", "nothing to watch"),
        ('[host]\nname = "a"', "Start each with [[host]]"),
        (HOST + "[[policy]]", "[policy], in single brackets"),
        ("sample_every = 60s", "in quotes"),
        ("sample_every = “60s”", "curly quotes"),
        ("```toml\n" + HOST + "```", "Remove the ``` lines"),
        ("sample_every = 0\n" + HOST, "cannot be turned off"),
        (HOST + 'sample_every = "1m"', "at the top of the file"),
        (HOST + 'user = "ml"', "under [ssh]"),
        (HOST + '[[rule]]\nmatch = { lane = "gce" }', "matches no lane"),
        (HOST + "[[rule]]\nmatch = {}\nmin_gpus = 4", "Did you mean match = { min_gpus = ... }?"),
        (HOST + "[[rule]]\nmatch.min_gpus = -1", "a number of 0 or more"),
        (HOST + "[[rule]]\nmatch = {}\ncontinues = true", "Did you mean continue?"),
        (HOST + "[policy]\nidle_percent = 100", "below 100"),
        (HOST + "usd_per_hour = nan", "not a number"),
        ('[[host]]\nname = "my box"', "address is missing"),
        ('[[slurm]]\nname = "c"\nusers = ["ana, bo"]', "not one user name"),
        (b"\xff\x00\xfe", "not UTF-8"),
    ],
)
def test_slips(mistakes, text, fix):
    [mistake] = mistakes(text)
    assert fix in mistake


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(read, tmp_path, encoding):
    (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode(encoding))
    text = 'state_dir = "~/state"\n[telegram]\nchat_id = " -100123"\ntoken_file = "token"\n' + HOST
    settings = read(text.replace("\n", "\r\n").encode(encoding)).settings
    assert (settings.state_dir, settings.telegram.chat_id) == (tmp_path / "state", -100123)
    assert TELEGRAM_TOKEN.read(settings.telegram.token_file) == TOKEN


@pytest.mark.parametrize("key", ["token", "token_file", "chat_id", "api_url"])
def test_a_secret_pasted_into_the_config_is_never_echoed(mistakes, key):
    assert TOKEN[10:] not in "".join(mistakes(f'{HOST}[telegram]\n{key} = "{TOKEN}"'))


@pytest.mark.parametrize("folder", ["credentials", "from systemd"])
def test_a_file_outranks_the_environment_which_outranks_a_credential(read, tmp_path, monkeypatch, folder):
    def key(line=""):
        return RUNPOD_KEY.read(read(f"[[runpod]]\n{line}").settings.runpod[0].api_key_file)

    (tmp_path / folder).mkdir()
    (tmp_path / folder / "runpod_api_key").write_text("a-credential\n")
    (tmp_path / folder / "ssh_key").write_text("\n")
    (tmp_path / "file").write_text("from-a-file\n")
    if folder != "credentials":
        monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / folder))
    assert (key(), read(HOST).settings.ssh.key_file) == ("a-credential", None)
    monkeypatch.setenv("RUNPOD_API_KEY", "from-the-environment\n")
    assert (key(), key('api_key_file = "file"')) == ("from-the-environment", "from-a-file")


@pytest.mark.parametrize(("value", "seconds"), [("7.5", 450), ("0", 0), ("-1", 0), ("", 600), (" 2 ", 120)])
def test_variables_sit_between_the_policy_table_and_the_rules(read, monkeypatch, value, seconds):
    monkeypatch.setenv("EPM_GPU_IDLE_ADVISORY_MIN", value)
    monkeypatch.setenv("EPM_GPU_IDLE_ESCALATION_MIN", "45")
    rules = read(
        f'{HOST}[policy]\nadvisory_after = "10m"\n[[rule]]\nmatch.owner = "ml"\nadvisory_after = "1s"'
    ).rules
    assert (rules.base.advisory_after, rules.base.escalation_after) == (seconds, 2700)
    assert rules.thresholds_for(gpus(1, owner="ml")).advisory_after == 1


def test_a_lane_overrides_ssh_keys_one_by_one(read):
    config = read(f'[ssh]\nuser = "a"\nport = 2200\n{HOST}ssh = {{ user = "b" }}')
    ssh = config.ssh_for(config.settings.host[0])
    assert (ssh.user, ssh.port, ssh.timeout) == ("b", 2200, 45)


def test_where_the_config_and_the_state_are_looked_for(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="no config file"):
        load_config(None, lanes=True)
    assert load_config(None).settings.state_dir == tmp_path / ".local/state/gpu-watchdog"
    usual, named = tmp_path / ".config/gpu-watchdog/config.toml", tmp_path / "named.toml"
    usual.parent.mkdir(parents=True)
    usual.touch()
    named.touch()
    assert load_config(None).path == usual
    monkeypatch.setenv("GPU_WATCHDOG_CONFIG", str(named))
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/a:/var/lib/b")
    assert (load_config(None).path, load_config(usual).path, load_config(None).settings.state_dir) == (
        named,
        usual,
        Path("/var/lib/a"),
    )
