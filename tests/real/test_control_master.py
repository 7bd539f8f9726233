import shlex
import subprocess
import tempfile

import pytest

from tests.support.daemon import QUICK
from tests.support.waiting import until
from watchdog.demo.machine import slurm_job


@pytest.fixture
def site(world, sshd):
    """A cluster whose login is to be ridden, and a way to open a master as a person would."""
    login = sshd.add("login")
    login.run_jobs(*(slurm_job(n, f"job-{n}", f"node{n}", "gpu:1(IDX:0)") for n in (1, 2)))
    sshd.add("node1", 90)
    sshd.add("node2", 90)
    sshd.start()
    masters = []
    with tempfile.TemporaryDirectory() as short:
        with sshd.config_file.open("a") as config:
            config.write(
                f" StrictHostKeyChecking accept-new\n LogLevel ERROR\nHost login\n ControlPath {short}/%C\n"
            )
        ssh = {"config_file": sshd.config_file, "client": "openssh"}
        world.configure(
            **QUICK,
            policy={"blind_after": "2s", "unobservable_after": "2s"},
            slurm=[{"name": "mfa", "login": "login", "users": ["*"], "ssh": ssh}],
        )

        def open_master():
            ssh = ["ssh", "-F", sshd.config_file]
            masters.append(subprocess.Popen([*ssh, "-MN", "login"], stdin=subprocess.DEVNULL))
            until(lambda: subprocess.run([*ssh, "-O", "check", "login"], capture_output=True).returncode == 0)
            return masters[-1]

        yield open_master
        for master in masters:
            master.kill()
            master.wait()


def test_a_master_is_reused_then_lost_then_reopened(world, daemons, sshd, site):
    master = site()
    daemons.start()
    daemons.until_state("job-1", "busy")
    daemons.until_state("job-2", "busy")
    master.terminate()
    expired = daemons.until_messages(1)[0]
    assert (expired.kind, expired.loud) == ("lane-blind", False)
    assert (
        f"Reopen it with: {shlex.join(['ssh', '-F', str(sshd.config_file), '-MNf', 'login'])}" in expired.text
    )
    assert (sshd.logins("login"), len(daemons.fleet())) == (1, 2)
    master = site()
    assert daemons.until_messages(2)[1].kind == "resolved"
    daemons.until_state("job-1", "busy")
    master.kill()
    dead = daemons.until_messages(3)[2]
    assert (dead.loud, "has died" in dead.text, sshd.logins("login")) == (True, True, 2)
    assert [name for name, _ in daemons.alerts()] == ["mfa"] * 3


def test_without_a_control_path_it_does_not_log_in(world, daemons, sshd):
    sshd.add("a", 1)
    sshd.start()
    world.configure(ssh={"config_file": sshd.config_file, "client": "openssh"})
    assert ("no ControlPath" in daemons.command("scan", "a").stdout, sshd.logins()) == (True, 0)
