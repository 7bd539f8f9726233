import json

import pytest

from watchdog.errors import WatchdogError
from watchdog.transport.google_auth import GoogleCredentials


async def token(credentials):
    return (await credentials.headers(renew=False))["authorization"].removeprefix("Bearer ")


async def test_a_key_file_named_in_the_environment(world, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(world.gcp.write_key_file(tmp_path / "key.json")))
    credentials = GoogleCredentials(None)
    assert {await token(credentials), await token(credentials)} == world.gcp.tokens
    assert len(world.gcp.requests) == 1


async def test_a_users_login(world, tmp_path):
    login = tmp_path / ".config/gcloud/application_default_credentials.json"
    login.parent.mkdir(parents=True)
    secrets = {"client_id": "c", "client_secret": "s", "refresh_token": "r", "quota_project_id": "billed"}
    login.write_text(
        json.dumps({"type": "authorized_user", "token_uri": f"{world.gcp.url}/token", **secrets})
    )
    credentials = GoogleCredentials(None)
    assert await token(credentials) in world.gcp.tokens
    assert (await credentials.headers(renew=False))["x-goog-user-project"] == "billed"
    assert b"scope" not in world.gcp.requests[0].body


def test_the_account_of_a_gce_control_host(world, daemons):
    world.configure(gcp=[{"project": world.gcp.project, "api_url": world.gcp.url}])
    metadata = world.gcp.url.removeprefix("http://")
    done = daemons.command(
        "scan", "--json", NO_GCE_CHECK="false", GCE_METADATA_IP=metadata, GCE_METADATA_HOST=metadata
    )
    assert (done.returncode, done.stderr, json.loads(done.stdout)["lanes"][0]["ok"]) == (0, "", True)


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"type": "other"}', '{"type": "service_account", "private_key": "hush-hush"}']
)
async def test_bad_credentials_name_the_fix_and_no_secret(tmp_path, text):
    (tmp_path / "key.json").write_text(text)
    with pytest.raises(WatchdogError, match="Set credentials_file") as caught:
        await token(GoogleCredentials(tmp_path / "key.json"))
    assert "hush" not in str(caught.value)
