import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.released.support import RELEASE, user_version
from tests.support.daemon import QUICK
from tests.support.servers import program
from tests.support.sshd import descendants
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
UNITS = REPOSITORY / "systemd"


class Booted:
    def __init__(self, root, init):
        self.root, self.init = root, init

    def __call__(self, script):
        argv = [
            "nsenter",
            "-t",
            str(self.init),
            "-a",
            "env",
            "-i",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin",
            "sh",
            "-c",
            script,
        ]
        done = subprocess.run(argv, capture_output=True, text=True)
        return (done.stdout + done.stderr).strip()

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def show(self, name):
        return self(f"systemctl show gpu-watchdog -P {name}")

    def journal(self, options=""):
        lines = self(f"journalctl -q -t gpu-watchdog -o json {options}").splitlines()
        return [(int(entry["PRIORITY"]), entry["MESSAGE"]) for entry in map(json.loads, lines)]


@pytest.fixture(scope="module")
def booted(sh, debian, wheels, tmp_path_factory):
    """systemd in a container that shares our loopback, with the daemon installed as the manual says."""
    nspawn = program("systemd-nspawn", "apt-get install systemd-container")
    root = tmp_path_factory.mktemp("booted")
    sh("cp", "-a", f"{debian}/.", root)
    sh("cp", "-a", wheels, root / "wheels")
    for folder in (root, root / "wheels"):
        folder.chmod(0o755)
    sh("cp", UNITS / "gpu-watchdog.service", root / "etc/systemd/system")
    sh("systemctl", f"--root={root}", "mask", "apt-daily.timer", "apt-daily-upgrade.timer")
    tops = [Path("/sys/fs/cgroup", name) for name in ("systemd", "unified")]
    groups = [
        top / f"gpu-watchdog-test-{os.getpid()}" for top in (tops if tops[0].is_dir() else [tops[0].parent])
    ]
    for group in groups:
        group.mkdir()
    join = "".join(f"echo $$ >{group}/cgroup.procs; " for group in groups)
    options = (
        "--register=no --keep-unit --link-journal=no --resolv-conf=off --timezone=off --console=read-only"
    )
    script = f"{join}mount -t tmpfs tmpfs /run; exec {nspawn} -D {root} -b {options}"
    machine = subprocess.Popen(
        ["unshare", "-m", "sh", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )

    def ready():
        assert machine.poll() is None
        inside = Booted(root, (descendants(machine.pid) or [0])[0])
        return inside("systemctl is-system-running") in ("running", "degraded") and inside

    try:
        inside = until(ready, "systemd to boot")
        inside(
            "python3 -m venv /opt/gpu-watchdog && /opt/gpu-watchdog/bin/pip install --no-index -f /wheels /wheels/gpu_idle*.whl"
        )
        inside("ln -s /opt/gpu-watchdog/bin/gpu-watchdog /usr/local/bin/")
        yield inside
    finally:
        machine.terminate()
        machine.wait()
        sh("find", *groups, "-depth", "-type", "d", "-delete")
        sh("rm", "-rf", root)


def install_config(booted, world, folder, **keys):
    host = {"name": "lab", "address": f"ml@127.0.0.1:{world.network.servers['lab'].port}", "usd_per_hour": 9}
    world.configure(**QUICK | {"state_dir": None, "ssh": None, "host": [host]} | keys)
    booted.write(f"{folder}/config.toml", world.config_file.read_text())
    booted.write(f"{folder}/credentials/telegram_bot_token", world.telegram.token + "\n")
    booted.write(f"{folder}/credentials/ssh_key", world.network.key_file.read_text())
    booted(f"chmod 700 {folder}/credentials")


def test_the_unit_is_valid_and_hardened(booted):
    unit = "/etc/systemd/system/gpu-watchdog.service"
    assert booted(f"systemd-analyze verify --recursive-errors=no {unit}") == ""
    report = booted(f"systemd-analyze security --offline=true --threshold=15 {unit} && echo passed")
    print(report.splitlines()[-2])
    assert report.endswith("passed")


def test_the_system_service(booted, world):
    world.network.add("lab", 0)
    world.gcp.add_vm("queued", "127.0.0.1", status="PENDING")
    booted.write(
        "/etc/gpu-watchdog/credentials/gcp_credentials",
        world.gcp.write_key_file(world.folder / "key").read_text(),
    )
    gcp = [{"project": world.gcp.project, "api_url": world.gcp.url}]
    booted.write(
        "/etc/systemd/system/gpu-watchdog.service.d/quick.conf",
        "[Service]\nWatchdogSec=4\nTimeoutAbortSec=1\nRestartSec=1\n",
    )
    install_config(booted, world, "/etc/gpu-watchdog", sample_every=60)
    booted("systemctl daemon-reload; systemctl start gpu-watchdog")
    assert (booted.show("ActiveState"), booted.show("ExecMainStatus"), booted.show("NRestarts")) == (
        "failed",
        "2",
        "0",
    )
    assert "has no unit" in until(lambda: booted.journal("-p err"))[0][1]

    install_config(booted, world, "/etc/gpu-watchdog", gcp=gcp)
    assert booted("systemctl start gpu-watchdog") == "", booted.journal()
    until(lambda: booted.show("StatusText") == "Watching 2 workloads: 1 idle, 1 starting", booted.journal)
    pid = booted.show("MainPID")
    install_config(
        booted,
        world,
        "/etc/gpu-watchdog",
        gcp=gcp,
        policy={"advisory_after": "3s", "backstop_after": "8s", "escalation_after": "8s"},
    )
    assert booted("systemctl reload gpu-watchdog") == ""
    until(
        lambda: len(world.telegram.messages) == 2 and len(booted.journal("-p warning")) == 3, booted.journal
    )
    assert [(priority, line.split()[:2]) for priority, line in booted.journal("-p warning")[1:]] == [
        (4, ["alert", "kind=gpu-idle-advisory"]),
        (3, ["alert", "kind=gpu-idle-escalation"]),
    ]
    assert (booted.show("MainPID"), world.network.servers["lab"].logins) == (pid, 1)
    assert booted("gpu-watchdog health").startswith("healthy")
    assert "1 idle" in booted("gpu-watchdog status")
    assert "All is well" in booted("gpu-watchdog doctor")

    booted("systemctl kill -s STOP gpu-watchdog")
    until(
        lambda: booted.show("NRestarts") == "1" and booted("gpu-watchdog health").startswith("healthy"),
        lambda: booted(
            "gpu-watchdog health; systemctl status gpu-watchdog; journalctl -q | grep -v sweep | tail -30"
        ),
    )
    booted("systemctl stop gpu-watchdog")
    assert (booted.show("Result"), len(world.telegram.messages)) == ("success", 2)


def test_a_credential_of_ones_own_serves_the_service_and_doctor(booted, world):
    server = world.network.add("lab", 0)
    install_config(
        booted,
        world,
        "/etc/gpu-watchdog",
        host=[{"name": "lab"}],
        ssh={"config_file": "$CREDENTIALS_DIRECTORY/ssh_config"},
        policy={"advisory_after": "1s"},
    )
    # Only ssh itself takes the last line, so this shows that it runs under the unit's limits.
    booted.write(
        "/etc/gpu-watchdog/credentials/ssh_config",
        f'Host *\n HostName 127.0.0.1\nMatch exec "test %n = lab"\n Port {server.port}\n ConnectTimeout none\n',
    )
    booted.write(
        "/etc/systemd/system/gpu-watchdog.service.d/own.conf",
        "[Service]\nLoadCredential=ssh_config:/etc/gpu-watchdog/credentials/ssh_config\n",
    )
    assert "All is well" in booted("gpu-watchdog doctor")
    assert booted("systemctl daemon-reload; systemctl start gpu-watchdog") == "", booted.journal()
    until(lambda: booted.show("StatusText") == "Watching 1 workload: 1 idle", booted.journal)
    booted("systemctl stop gpu-watchdog")


def test_the_user_service(booted, world):
    world.network.add("lab", 0)
    booted("useradd -m -u 1500 ml")
    install_config(booted, world, "/home/ml/.config/gpu-watchdog", policy={"advisory_after": "1s"})
    booted.write(
        "/home/ml/.config/systemd/user/gpu-watchdog.service",
        (UNITS / "user/gpu-watchdog.service").read_text(),
    )
    booted(
        "mkdir -p /home/ml/.local/bin; ln -s /opt/gpu-watchdog/bin/gpu-watchdog /home/ml/.local/bin/; chown -R ml /home/ml"
    )
    assert booted("systemctl start user@1500") == ""
    as_user = (
        "setpriv --reuid=1500 --regid=1500 --clear-groups env HOME=/home/ml XDG_RUNTIME_DIR=/run/user/1500"
    )
    assert booted(f"{as_user} systemctl --user start gpu-watchdog") == ""
    until(lambda: world.telegram.messages, booted.journal)
    assert booted(f"{as_user} gpu-watchdog health").startswith("healthy")
    booted("systemctl stop user@1500")


def manual(words):
    """The one block of shell commands in the manual that has these words."""
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/deployment.md").read_text(), re.S)
    [block] = [block for block in blocks if words in block]
    return block


@pytest.fixture(scope="module")
def follow(sh, booted):
    """Returns a way to run commands, which must all succeed, in the checkout /release or /present."""
    for name in ("release", "present"):
        (booted.root / name).mkdir()
    sh("git", "-C", REPOSITORY, "archive", "-o", booted.root / "release.tar", RELEASE)
    sh("tar", "-xf", booted.root / "release.tar", "-C", booted.root / "release")
    files = ("pyproject.toml", "README.md", "requirements.txt", "systemd", "watchdog")
    sh("cp", "-r", *files, booted.root / "present", cwd=REPOSITORY)

    def follow(checkout, commands, user=""):
        booted.write("/commands", f"set -e; cd /{checkout}\n{commands}\necho followed\n")
        said = booted(f"HOME=/root PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels {user} sh /commands")
        assert said.splitlines().count("followed") == 1, said
        return said

    return follow


def test_upgrading_the_system_service_and_going_back(booted, follow, world):
    world.network.add("lab", 0)
    state = booted.root / "var/lib/private/gpu-watchdog"
    booted("rm -r /etc/systemd/system/gpu-watchdog.service.d /var/lib/gpu-watchdog/*")
    install_config(booted, world, "/etc/gpu-watchdog", policy={"advisory_after": "1s"})
    release = "/opt/gpu-watchdog/bin/pip install . && cp systemd/*.service /etc/systemd/system"
    follow("release", f"{release}; systemctl daemon-reload; systemctl start gpu-watchdog")
    until(lambda: "– delivered" in booted("gpu-watchdog explain lab"), booted.journal)

    def goes_on_with(format):
        until(lambda: booted.show("StatusText") == "Watching 1 workload: 1 idle", booted.journal)
        advisories = [each for each in world.telegram.messages if "lab" in each.text]
        assert "– delivered" in booted("gpu-watchdog explain lab")
        assert (user_version(state), len(advisories)) == (format, 1)

    goes_on_with(1)
    follow("present", manual("pip install --force-reinstall"))
    goes_on_with(2)
    restore = manual("chown --reference")
    follow("present", restore)
    goes_on_with(2)
    follow("release", f"systemctl stop gpu-watchdog; {release}; systemctl daemon-reload\n{restore}")
    goes_on_with(1)
    booted("systemctl stop gpu-watchdog")


def test_upgrading_the_user_service(booted, follow, world):
    world.network.add("lab", 0)
    booted("useradd -m -u 1600 ops")
    install_config(booted, world, "/home/ops/.config/gpu-watchdog", policy={"advisory_after": "1s"})
    follow("present", "python3 -m venv /opt/pipx; /opt/pipx/bin/pip install pipx")
    follow("present", "chown -R ops /home/ops; systemctl start user@1600")
    user = (
        "setpriv --reuid=1600 --regid=1600 --clear-groups env HOME=/home/ops XDG_RUNTIME_DIR=/run/user/1600"
        " PATH=/home/ops/.local/bin:/opt/pipx/bin:/usr/bin"
    )
    unit = "install -D -t ~/.config/systemd/user systemd/user/gpu-watchdog.service"
    follow("release", f"pipx install .; {unit}; systemctl --user start gpu-watchdog", user)
    until(lambda: "– delivered" in booted(f"{user} gpu-watchdog explain lab"), booted.journal)
    follow("present", manual("pipx install --force"), user)
    until(lambda: booted(f"{user} gpu-watchdog health").startswith("healthy"), booted.journal)
    assert "– delivered" in booted(f"{user} gpu-watchdog explain lab")
    assert user_version(booted.root / "home/ops/.local/state/gpu-watchdog") == 2
    booted("systemctl stop user@1600")
