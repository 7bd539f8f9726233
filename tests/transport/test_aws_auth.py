import json
import sys
import threading
from datetime import datetime

import pytest
from botocore import auth

from tests.support.standins.ec2 import xml
from tests.support.standins.server import StandIn
from watchdog.demo.server import Reply
from watchdog.errors import WatchdogError
from watchdog.text import scrub
from watchdog.transport import aws_auth
from watchdog.transport.aws_auth import AwsCredentials

URL = "https://ec2.us-east-1.amazonaws.com/?Action=DescribeInstances&NextToken=a%2Fb%2B%3D&Version=2016-11-15"
SOURCE = "[profile keys]\naws_access_key_id = SOURCE\naws_secret_access_key = source-secret\n"
ROLE = "[profile p]\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = keys\n"


@pytest.fixture
def config(tmp_path):
    (tmp_path / ".aws").mkdir()
    return tmp_path / ".aws/config"


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setattr("watchdog.text._secrets", set())  # So that the word is not hidden from later tests.


async def signed(credentials):
    return (await credentials.sign(URL, "ec2", "us-east-1"))["Authorization"]


async def test_a_known_signature(environment, monkeypatch):
    monkeypatch.setattr(auth, "get_current_datetime", lambda: datetime.fromisoformat("2026-01-02T03:04:05"))
    assert (await signed(AwsCredentials(None, None))).endswith(
        "host;x-amz-date, Signature=ad6a9b0cbdc1b929cb0e3af11842c7f9d233c46fbaaa851adf94dd0d53dcbee2"
    )


async def test_a_profile_or_a_file_outranks_the_environment(environment, config, tmp_path):
    config.write_text(SOURCE)
    (file := tmp_path / "keys").write_text(
        "[default]\naws_access_key_id=FILE\naws_secret_access_key=file-secret"
    )
    assert "Credential=SOURCE/" in await signed(AwsCredentials("keys", None))
    assert "Credential=FILE/" in await signed(AwsCredentials(None, file))


async def test_a_role_is_assumed_once_and_a_refusal_is_explained(config, monkeypatch):
    config.write_text(SOURCE + ROLE)
    keys = {"AccessKeyId": "ROLE", "SecretAccessKey": "role-secret", "SessionToken": "role-token"}
    result = {"Credentials": keys | {"Expiration": "2099-01-01T00:00:00Z"}}
    with StandIn() as sts:
        monkeypatch.setenv("AWS_ENDPOINT_URL", sts.url)
        sts.mishaps.append(Reply(403, xml({"ErrorResponse": {"Error": {"Code": "AccessDenied"}}}).encode()))
        sts.outage = Reply(200, xml({"AssumeRoleResponse": {"AssumeRoleResult": result}}).encode())
        credentials = AwsCredentials("p", None)
        with pytest.raises(
            WatchdogError, match=r"refused AssumeRole \(AccessDenied\). Check the role's trust"
        ):
            await credentials.check()
        assert ["Credential=ROLE/" in await signed(credentials) for _ in range(2)] == [True, True]
    assert (len(sts.requests), scrub("role-secret role-token")) == (2, "[hidden] [hidden]")


async def test_the_role_of_an_ec2_control_host(monkeypatch):
    keys = {"AccessKeyId": "HOST", "SecretAccessKey": "host-secret", "Token": "host-token"}
    with StandIn() as metadata:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
        document = json.dumps(keys | {"Expiration": "2099-01-01T00:00:00Z"}).encode()
        metadata.mishaps.extend(Reply(200, body) for body in (b"session", b"role", document))
        credentials = AwsCredentials(None, None)
        assert ("Credential=HOST/" in await signed(credentials), credentials.source) == (True, "iam-role")


@pytest.mark.parametrize(
    ("profile", "text", "said"),
    [
        (None, "", "there are no AWS credentials. Set profile"),
        ("p", "", "there is no AWS profile p in ~/.aws/config"),
        ("p", "hunter2", "is not an AWS config file"),
        ("p", "[profile p]\naws_access_key_id = hunter2", "lack aws_secret_access_key"),
        ("p", "[profile p]\naws_access_key_id = hunter2é\naws_secret_access_key = s", "stray characters"),
        ("p", f"{SOURCE}{ROLE}mfa_serial = x", "asks for an MFA code"),
        ("p", f"[profile p]\ncredential_process = {sys.executable} -c 'exit(\"hunter2\")'", "custom-process"),
        (
            "p",
            f"[profile p]\ncredential_process = {sys.executable} -c 'print(\"hunter2\")'",
            "cannot be used",
        ),
        (
            "p",
            "[profile p]\nsso_start_url = https://example.org\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r",
            "Run `aws sso login`",
        ),
    ],
)
async def test_bad_credentials_name_the_fix_and_no_secret(config, monkeypatch, profile, text, said):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    config.write_text(text)
    with pytest.raises(WatchdogError) as raised:
        await AwsCredentials(profile, None).check()
    assert (said in str(raised.value), "hunter2" in str(raised.value)) == (True, False), raised.value


async def test_a_search_that_hangs_is_given_up_and_not_started_again(monkeypatch):
    release, searches = threading.Event(), []
    monkeypatch.setattr(aws_auth, "SECONDS", 0.05)
    monkeypatch.setattr(AwsCredentials, "_find", lambda _: searches.append(1) or release.wait())
    credentials = AwsCredentials(None, None)
    for _ in range(3):
        with pytest.raises(WatchdogError, match="no AWS credentials came within"):
            await credentials.check()
    assert len(searches) <= 1
    release.set()
