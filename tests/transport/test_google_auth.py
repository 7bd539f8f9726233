import json
import subprocess
import sys

import pytest
from google.auth._cloud_sdk import CLOUD_SDK_CLIENT_ID

from tests.support.standins.gcp import DEFAULT_SCOPES
from watchdog.errors import WatchdogError
from watchdog.text import scrub
from watchdog.transport.google_auth import GoogleCredentials


async def token(credentials):
    return (await credentials.headers(renew=False))["authorization"].removeprefix("Bearer ")


async def test_a_key_file_named_in_the_environment(world, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(world.gcp.write_key_file(tmp_path / "key.json")))
    credentials = GoogleCredentials(None)
    assert {await token(credentials), await token(credentials)} == set(world.gcp.tokens)
    assert len(world.gcp.requests) == 1


async def test_recent_tokens_are_hidden_and_long_expired_ones_are_not_kept(world, tmp_path):
    credentials = GoogleCredentials(world.gcp.write_key_file(tmp_path / "key.json"))
    headers = [(await credentials.headers(renew=True))["authorization"] for _ in range(10)]
    assert [scrub(each) for each in headers] == headers[:2] + ["Bearer [hidden]"] * 8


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


def test_gclouds_login_without_a_quota_project_prints_no_warning(world, daemons):
    secrets = {"client_id": CLOUD_SDK_CLIENT_ID, "client_secret": "s", "refresh_token": "r"}
    login = world.folder / "login.json"
    login.write_text(
        json.dumps({"type": "authorized_user", "token_uri": f"{world.gcp.url}/token", **secrets})
    )
    world.configure(gcp=[world.gcp_table(credentials_file=login)])
    done = daemons.command("scan")
    assert (done.returncode, done.stderr) == (0, "")


def test_no_librarys_warning_is_printed_raw():
    code = "import warnings; from watchdog import logs; logs.configure(); warnings.warn('raw')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def scan_from_gce(world, daemons):
    table = {key: value for key, value in world.gcp_table().items() if key != "credentials_file"}
    world.configure(gcp=[table])
    metadata = world.gcp.url.removeprefix("http://")
    return daemons.command(
        "scan", "--json", NO_GCE_CHECK="false", GCE_METADATA_IP=metadata, GCE_METADATA_HOST=metadata
    )


def test_the_account_of_a_gce_control_host(world, daemons):
    done = scan_from_gce(world, daemons)
    assert (done.returncode, done.stderr, json.loads(done.stdout)["lanes"][0]["ok"]) == (0, "", True)


def test_a_control_host_with_default_scopes_is_not_told_to_get_a_role(world, daemons):
    world.gcp.vm_scopes = DEFAULT_SCOPES
    said = json.loads(scan_from_gce(world, daemons).stdout)["lanes"][0]["error"]
    assert ("--scopes=cloud-platform" in said, "credentials_file" in said, "roles/" in said) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"type": "other"}', '{"type": "service_account", "private_key": "hush-hush"}']
)
async def test_bad_credentials_name_the_fix_and_no_secret(tmp_path, text):
    (tmp_path / "key.json").write_text(text)
    with pytest.raises(WatchdogError, match="Set credentials_file") as caught:
        await token(GoogleCredentials(tmp_path / "key.json"))
    assert "hush" not in str(caught.value)
