"""A real Slurm with PrivateData=jobs, as an ordinary user sees it."""

import json
import os
import pwd

import pytest

from tests.support.daemon import QUICK
from tests.support.servers import unavailable
from tests.support.slurm import AS_ORDINARY_USER
from watchdog.demo.machine import write_program
from watchdog.transport.shell import script

pytestmark = pytest.mark.parametrize("slurm", [{"private": True}], indirect=True)


@pytest.fixture
def login(sshd, slurm):
    """A login node whose Slurm commands run as an ordinary user. Root sees every job."""
    if os.geteuid():
        unavailable("Only root can act as two users.")
    login = sshd.add("login", environment=slurm.environment)
    for name in ("squeue", "sinfo", "scontrol", "id"):
        write_program(
            login.folder / "bin" / name,
            f'#!/bin/sh\nexec {" ".join(AS_ORDINARY_USER)} /usr/bin/{name} "$@"\n',
        )
    sshd.add("gpu1", 0, 0, 0, 0)
    sshd.add("gpu2", 90, 90, 90, 90)
    sshd.start()
    return login


def watch(world, sshd, users, **more):
    cluster = {"name": "rig", "login": "login", "blind_after": "1s"} | ({"users": users} if users else {})
    world.configure(**QUICK, **more, ssh={"config_file": sshd.config_file}, slurm=[cluster])


def own_job(slurm):
    return slurm.submit("mine", "-w", "gpu1", "--gres=gpu:1", "-o", "/dev/null", ordinary=True)


def test_scan_says_that_jobs_are_hidden_only_if_they_are_to_be_watched(world, daemons, sshd, slurm, login):
    def scan(users):
        watch(world, sshd, users)
        done = daemons.command("scan", "--json")
        fleet = json.loads(done.stdout)
        return done.returncode, [row["name"] for row in fleet["workloads"]], fleet["lanes"][0]["error"]

    own_job(slurm)
    slurm.submit("cpu")
    slurm.until_running(2)
    assert scan(["*"]) == (0, ["mine"], None)
    slurm.submit("theirs", "-N2", "--gpus-per-node=2")
    slurm.until_running(3)
    for users, names in ((["*"], ["mine"]), (["root"], [])):
        status, listed, error = scan(users)
        assert (status, listed) == (1, names)
        assert ("4 allocated GPUs on gpu1, gpu2" in error, "PrivateData=jobs" in error) == (True, True)
    for users in (None, [pwd.getpwuid(65534).pw_name], ["65534"]):
        assert scan(users) == (0, ["mine"], None)
    watch(world, sshd, ["*"])
    done = daemons.command("capacity", "--need", "3")
    assert (done.returncode, "Need 3, have 3" in done.stdout, "jobs are hidden" in done.stdout) == (
        0,
        True,
        True,
    )


def test_the_daemon_says_it_once_and_goes_on_watching_its_own_jobs(world, daemons, sshd, slurm, login):
    mine, theirs = own_job(slurm), slurm.submit("theirs", "-w", "gpu2", "--gres=gpu:4")
    slurm.until_running(2)
    watch(world, sshd, ["*"], policy={"advisory_after": "1s", "escalation_after": 0})
    daemons.start()
    blind = daemons.told("lane-blind")
    assert (blind.loud, "jobs are hidden" in blind.text, "AdminLevel=Operator" in blind.text) == (True,) * 3
    assert "mine" in daemons.told("gpu-idle-advisory").text
    slurm.run("scancel", mine)
    daemons.until(lambda: ("mine", "resolved") in daemons.alerts())
    assert ("rig", "resolved") not in daemons.alerts()
    slurm.run("scancel", theirs)
    daemons.until(lambda: ("rig", "resolved") in daemons.alerts())
    assert daemons.alerts().count(("rig", "lane-blind")) == 1


def test_a_key_restricted_to_a_script_that_lists_only_running_jobs(world, daemons, sshd, slurm, login):
    older = script().replace("R,CF,S,ST,SI,RS", "R,CF").replace("--json", "--no-json").replace("id -un", "")
    (sshd.folder / "probe").write_text(older)
    sshd.authorized_keys.write_text(f'command="sh {sshd.folder}/probe" {sshd.authorized_keys.read_text()}')
    watch(world, sshd, ["*"])
    mine = own_job(slurm)
    slurm.until_running(1)
    slurm.run("scontrol", "suspend", mine)
    assert daemons.command("scan").returncode == 0
    slurm.submit("theirs", "-w", "gpu1", "--gres=gpu:2")
    slurm.until_running(1)
    assert "2 allocated GPUs on gpu1" in daemons.command("scan").stdout
