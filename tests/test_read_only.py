"""The promise that nothing can be changed. The import rules in pyproject.toml and the stand-ins, which
fail a test on any request but a known read, hold the rest of it."""

import re
import sys
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from tests.support.guard.sitecustomize import BeyondLoopback
from watchdog.lanes.aws.api import Ec2
from watchdog.lanes.gcp.api import Compute
from watchdog.lanes.gcp.bucket import Bucket
from watchdog.lanes.gcp.os_login import OsLogin
from watchdog.lanes.lambda_cloud.api import LambdaCloud
from watchdog.lanes.runpod.api import Runpod
from watchdog.lanes.vast.api import Vast
from watchdog.probe.prometheus import Prometheus
from watchdog.transport import kubeconfig
from watchdog.transport.allowed import NotAllowed
from watchdog.transport.http import Reader
from watchdog.transport.shell import script

PACKAGE = Path(__file__).parents[1] / "watchdog"
SOURCES = {
    str(p.relative_to(PACKAGE)): p.read_text() for p in PACKAGE.rglob("*") if p.suffix in (".py", ".sh")
}
PRODUCT = {name: text for name, text in SOURCES.items() if not name.startswith("demo/")}

DESTRUCTIVE = re.compile(
    r"\b(scancel|sbatch|salloc|sudo|pkill|killall|poweroff|condor_(rm|hold|vacate|off|drain)|podStop|podTerminate|gpu-reset)\b"
    r"|scontrol\W+(update|hold|suspend|requeue|reboot|delete)|kubectl|runpodctl\W+(stop|remove)"
    r"|instances\W+(stop|delete|reset|suspend)|/(stop|delete|terminate|reset|suspend|resize|eviction|setMetadata)\b"
    r"|\b(Terminate|Stop|Start|Reboot|Run|Modify|Create|Cancel|Delete)(Instance|Spot|Tags|Capacity)|SendSSHPublicKey|StartSession"
    r"|instance-operations|create_client|boto3"
    r"|\.(delete|put|patch)\(|[\"'](DELETE|PUT|PATCH)[\"']"
)


def test_no_file_spells_a_way_to_change_a_machine():
    assert {name: found[0] for name, text in SOURCES.items() if (found := DESTRUCTIVE.search(text))} == {}


def test_the_client_that_lanes_get_can_only_get():
    assert {name for name in vars(Reader) if not name.startswith("_")} == {"get", "aclose"}
    assert re.findall(r"_client\.(\w+)\(\s*(\"\w+\")?", SOURCES["transport/http.py"]) == [
        ("aclose", ""),
        ("stream", '"GET"'),
    ]


def using(pattern):
    return sorted(name for name, text in PRODUCT.items() if re.search(pattern, text))


# Each holder of a list, and requests that its service would obey.
FORBIDDEN = {
    Ec2: [
        f"/?Action={action}"
        for action in ("TerminateInstances", "StopInstances", "DescribeInstanceAttribute", "GetPasswordData")
    ],
    Compute: [
        "/compute/v1/projects/p/zones/z/instances/a/stop",
        "/compute/v1/projects/p/zones/z/instances/a",
    ],
    Bucket: ["/storage/v1/b/b/iam", "/storage/v1/b/b/o/a/acl"],
    OsLogin: ["/v1/users/a@b/sshPublicKeys/k"],
    Runpod: ["/v2/pods/a/exec", "/v2/billing/balance"],
    LambdaCloud: ["/api/v1/instance-operations/terminate", "/api/v1/ssh-keys"],
    Vast: ["/api/v0/secrets/", "/api/v0/users/current", "/api/v1/instances/7/"],
    kubeconfig: ["/api/v1/secrets", "/api/v1/namespaces/n/pods/p/exec", "/api/v1/nodes/n/proxy/run"],
    Prometheus: ["/-/quit", "/api/v1/admin/tsdb/delete_series"],
}


@pytest.mark.parametrize("holder", FORBIDDEN, ids=lambda holder: holder.__name__)
def test_each_client_refuses_what_its_lane_does_not_need(holder):
    for path, _, query in (each.partition("?") for each in FORBIDDEN[holder]):
        with pytest.raises(NotAllowed):
            holder.ALLOWED.check(path, dict(parse_qsl(query)))


def test_the_manual_lists_every_request_that_is_allowed_and_no_other():
    assert sum(text.count(" Allowed(") for text in SOURCES.values()) == len(FORBIDDEN)
    page = (PACKAGE.parent / "docs/read-only.md").read_text()
    table = page.partition("## What each lane may ask for")[2].partition("\n## ")[0]
    allowed = {each for holder in FORBIDDEN for each in holder.ALLOWED.actions or holder.ALLOWED.paths}
    listed = {
        each for row in table.splitlines() if row.startswith("|") for each in re.findall("`(.+?)`", row)
    }
    assert listed == allowed


def test_botocore_only_finds_credentials_and_signs():
    assert using(r"(from|import) botocore") == ["transport/aws_auth.py"]
    assert set(re.findall(r"\bsession\.(\w+)\(", SOURCES["transport/aws_auth.py"])) == {
        "get_config_variable",
        "get_credentials",
        "get_scoped_config",
        "set_config_variable",
        "set_default_client_config",
    }


def test_only_destinations_are_written_to():
    assert using(r"\.post\(|\"POST\"") == [
        "destinations/alertmanager/peer.py",
        "destinations/posting.py",
        "destinations/slack/sender.py",
        "destinations/telegram/api.py",
        "destinations/webhook/doctor.py",
        "destinations/webhook/sender.py",
    ]
    assert using(r"import (aio)?smtplib|from (aio)?smtplib") == ["destinations/email/relay.py"]


def test_destinations_ask_for_nothing_but_to_take_a_message():
    assert re.findall(r'_request\("(\w+)"', SOURCES["destinations/posting.py"]) == ["POST", "GET"]

    def found(folder, pattern):
        texts = (text for name, text in SOURCES.items() if name.startswith(f"destinations/{folder}/"))
        return {each for text in texts for each in re.findall(pattern, text)}

    assert found("slack", r'\.call\(\s*"([\w.]+)"') == {"auth.test", "chat.postMessage", "chat.update"}
    assert found("alertmanager", r'"(/api/[^"]*)"') == {"/api/v2/alerts", "/api/v2/status"}
    assert found("email", r"await smtp\.(\w+)") == {"connect", "mail", "rcpt", "sendmail", "quit"}


def test_only_the_heartbeat_follows_redirects():
    assert using(r"follow_redirects=True") == ["transport/heartbeat.py"]


def test_no_destination_can_reach_what_is_watched():
    doors = r"(?:from|import) watchdog\.(lanes|probe|collector|transport\.(?!client|backoff))"
    assert [name for name in using(doors) if name.startswith(("destinations/", "notify/"))] == []


def test_programs_are_started_in_known_places_only():
    starts = re.compile(
        r"create_(subprocess|process|session)|open_(process|session)|run_process|Popen\(|subprocess\.run|os\.(system|exec|spawn)"
    )
    assert sorted(name for name, text in PRODUCT.items() if starts.search(text)) == [
        "transport/local.py",
        "transport/ssh.py",
    ]


def test_local_programs_are_started_for_known_reasons_only():
    users = re.compile(r"transport\.local import|transport import .*\blocal\b")
    assert {name for name, text in PRODUCT.items() if users.search(text)} == {
        "transport/known_hosts.py",  # the user's KnownHostsCommand, and ssh-keygen -Q
        "transport/kubeconfig_credentials.py",  # the user's credential plug-in
        "transport/openssh.py",  # ssh, over an open session
        "transport/pool.py",  # the remote script, on the control host itself
        "transport/relay.py",  # the user's ProxyCommand
        "transport/ssh_keywords.py",  # ssh -G
    }
    assert re.findall(r'"ssh-keygen", "(\S+)"', "".join(PRODUCT.values())) == ["-Q"]


def test_the_remote_script_writes_nothing_and_evaluates_nothing():
    code = "\n".join(line for line in script().splitlines() if not line.lstrip().startswith("#"))
    code = re.sub(r"-constraint '[^']*'", "", code)
    assert set(re.findall(r">\s*([^\s;)]+)", code)) == {"/dev/null", "&1"}
    assert not re.search(r"\b(eval|source|rm|mv|cp|tee|dd|kill|chmod|touch|mkdir)\b|sed -i", code)
    assert set(re.findall(r"\brun \w+ (\S+)", code)) == {
        "nvidia-smi",
        "squeue",
        "scontrol",
        "sinfo",
        "srun",
        "condor_status",
        "condor_q",
    }
    assert set(re.findall(r"nvidia-smi \"?(-[\w-]+)", code)) == {
        "--query-gpu",
        "--query-compute-apps",
        "--query",
    }
    assert re.findall(r"scontrol (?:--\w+ )*(\w+)", code) == ["show"]


def test_the_package_can_share_its_name_with_the_file_system_library():
    assert SOURCES["__init__.py"] == ""
    taken = {"__main__", "events", "version", "watchmedo", "utils", "observers", "tricks"}
    assert taken.isdisjoint(path.stem for path in PACKAGE.iterdir())


@pytest.mark.parametrize("host", ["192.0.2.1", "example.invalid"])
def test_the_suite_refuses_other_addresses(host):
    # Only the audit events are raised, so nothing is sent even if the guard is broken.
    with pytest.raises(BeyondLoopback):
        sys.audit("socket.connect", None, (host, 80))
    with pytest.raises(BeyondLoopback):
        sys.audit("socket.getaddrinfo", host, 80, 0, 0, 0)
