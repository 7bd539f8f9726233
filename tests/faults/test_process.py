import os
import resource
import signal
import subprocess
import sys

import httpx
import pytest

from tests.support.daemon import QUICK
from tests.support.sampling import endpoint, probe
from tests.support.servers import free_ports
from tests.support.sshd import Sshd, descendants
from watchdog.demo.machine import write_whole
from watchdog.demo.world import COMMAND

CLOCKS = """
import pathlib, time
wall, steady, file = time.time, time.clock_gettime, pathlib.Path("offsets")
time.time = lambda: wall() + int(file.read_text().split()[0])
time.clock_gettime = lambda clock: steady(clock) + int(file.read_text().split()[1])
"""
BUGS = """
from watchdog.engine import fleet
from watchdog.lanes.runpod.lane import RunpodLane
judge = fleet.judge
fleet.judge = lambda state, workload, *more, **keys: 1 / 0 if workload.name == "cursed" else judge(state, workload, *more, **keys)
RunpodLane.discover = lambda self: 1 / 0
"""


def start_with(daemons, code):
    """The real daemon, after some code that bends its world."""
    argv = [sys.executable, "-c", f"{code}\nfrom watchdog.cli.main import main\nmain(['run'])"]
    with daemons.log.open("a") as log:
        daemons.process = subprocess.Popen(
            argv, env=daemons.world.environment, cwd=daemons.world.folder, stderr=log
        )


def test_neither_a_stepped_clock_nor_a_suspend_is_idle_time(world, daemons):
    world.network.add("lab", 0)
    world.configure(**QUICK, policy={"advisory_after": "5m"}, host=[{"name": "lab"}])
    write_whole(world.folder / "offsets", "0 0")
    start_with(daemons, CLOCKS)
    daemons.sweeps(5)
    seconds = 0
    for offsets in ("18000 0", "-18000 0", "900 900", "30000 30000"):
        write_whole(world.folder / "offsets", offsets)
        daemons.sweeps(5)
        before, seconds = seconds, daemons.fleet()["lab"]["idle_seconds"]
        assert (before < seconds or offsets == "30000 30000", seconds < 60, daemons.alerts()) == (
            True,
            True,
            [],
        )


def test_a_bug_in_one_lane_or_workload_leaves_the_others_watched(world, daemons):
    for name in ("cursed", "fine"):
        world.network.add(name, 0)
    policy = {"advisory_after": "500ms", "blind_after": "1s"}
    world.configure(
        **QUICK, policy=policy, runpod=[world.runpod_table()], host=[{"name": "cursed"}, {"name": "fine"}]
    )
    start_with(daemons, BUGS)
    daemons.until_messages(2)
    daemons.stop()
    assert sorted(daemons.alerts()) == [("fine", "gpu-idle-advisory"), ("runpod", "lane-blind")]
    daemons.allowed_crashes = len(daemons.events("judging crashed") + daemons.events("listing crashed"))


def test_hostile_text_stays_text_everywhere(world, daemons):
    nasty = '<a>\x1b]0;x\x07\u202e{0}%s[red]\\"'
    machine = world.network.add("lab", 0, model=nasty).machine
    write_whole(
        machine.folder / "compute-apps", f"gpu_uuid, used_memory, process_name\nGPU-lab-0, 9, {nasty}\n"
    )
    machine.instead(r"printf 'WARNING \377\376\0\n'")
    world.gcp.add_vm("vm", "lab", "g2-standard-4", labels={"owner": nasty + "\nfake 1"})
    world.gcp.attributes["vm"]["eps/phase"] = nasty + "\n<3>forged"
    [port] = free_ports(1)
    world.configure(
        **QUICK, policy={"advisory_after": "300ms"}, gcp=[world.gcp_table()], listen=f"127.0.0.1:{port}"
    )
    daemons.start()
    [message] = daemons.until_messages(1)
    shown = [message.text, daemons.log.read_text(), httpx.get(f"http://127.0.0.1:{port}/metrics").text]
    shown += (daemons.command(*command).stdout for command in (["status"], ["scan"], ["explain", "vm"]))
    assert ("parse_mode" in message.fields, message.text.count("<a>")) == (True, 3)
    assert [
        text for text in shown if any(sign in text for sign in ("\x1b", "\x07", "\u202e", "\nfake", "\n<3>"))
    ] == []


@pytest.mark.parametrize(("hard", "warnings"), [(4096, 0), (100, 1)])
def test_the_open_file_limit_is_raised_or_reported(world, daemons, hard, warnings):
    world.network.add("lab", 0)
    world.configure(**QUICK, host=[{"name": "lab"}])
    start_with(daemons, f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (100, {hard}))")
    daemons.sweeps(3)
    assert resource.prlimit(daemons.process.pid, resource.RLIMIT_NOFILE) == (hard, hard)
    assert len(daemons.events("the open-file limit is too low")) == warnings


async def test_a_half_open_connection_is_given_up_and_made_again(tmp_path, pool, monkeypatch):
    monkeypatch.setattr("watchdog.transport.ssh_options.KEEPALIVE_SECONDS", 0.4)
    sshd = Sshd(tmp_path / "sshd")
    sshd.add("a", 7)
    sshd.start()
    try:
        assert await probe(pool, endpoint(sshd, "a")) == [7]
        for pid in descendants(sshd.process.pid)[:1]:
            os.kill(pid, signal.SIGSTOP)
        assert (await probe(pool, endpoint(sshd, "a")), sshd.logins()) == ([7], 2)
    finally:
        sshd.stop()


@pytest.mark.parametrize("command", ["--help", "status", "health"])
def test_quick_commands_import_no_ssh_or_cloud_library(world, command):
    world.configure()
    done = subprocess.run(
        [COMMAND[0], "-X", "importtime", *COMMAND[1:], command],
        env=world.environment,
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert ("click" in imported, imported & {"asyncssh", "httpx", "google", "pydantic", "cryptography"}) == (
        True,
        set(),
    )
