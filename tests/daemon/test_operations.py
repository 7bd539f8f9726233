import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.daemon import QUICK
from tests.support.servers import free_ports, listening, program
from tests.support.standins.server import StandIn
from tests.support.waiting import until
from watchdog.demo.server import Reply
from watchdog.demo.world import COMMAND

ADVISE = {"advisory_after": "300ms"}


@pytest.fixture
def switch():
    with StandIn() as switch:
        switch.outage = Reply(200, b"OK")
        yield switch


def test_a_reload_keeps_clocks_and_connections_and_a_bad_one_is_refused(world, daemons):
    lab, _ = world.network.add("lab", 0), world.network.add("new", 90)
    [port] = free_ports(1)
    world.configure(**QUICK, host=[{"name": "lab"}], listen=f"127.0.0.1:{port}")
    daemons.start()
    since = daemons.until_state("lab", "idle")["gpu_idle_since_epoch"]
    taken = world.gcp.url.removeprefix("http://")
    for number, bad in enumerate([{"sample_every": 5}, {"state_dir": "elsewhere"}, {"listen": taken}], 1):
        world.configure(**bad, host=[{"name": "new"}])
        daemons.process.send_signal(signal.SIGHUP)
        daemons.until(lambda n=number: len(daemons.events("reload refused; the old config runs on")) == n)
    daemons.sweeps(12)
    assert (list(daemons.fleet()), listening("127.0.0.1", port)) == (["lab"], True)
    world.configure(**QUICK, policy=ADVISE, host=[{"name": "lab"}, {"name": "new"}])
    daemons.process.send_signal(signal.SIGHUP)
    daemons.until_messages(1)
    daemons.until_state("new", "busy")
    assert (daemons.fleet()["lab"]["gpu_idle_since_epoch"], lab.logins, lab.sessions) == (since, 1, 1)
    assert not listening("127.0.0.1", port)


def test_a_stuck_outbox_fails_every_check_until_it_is_mended(world, daemons, switch):
    lab = world.network.add("lab", 90).machine
    [port] = free_ports(1)
    keys = QUICK | {
        "policy": ADVISE,
        "host": [{"name": "lab"}],
        "listen": f"127.0.0.1:{port}",
        "heartbeat_url": f"{switch.url}/ping/id",
    }
    world.configure(**keys, telegram=world.telegram_table(chat_id=1))

    def healthz():
        return httpx.get(f"http://127.0.0.1:{port}/healthz").status_code

    assert "no daemon is running" in daemons.command("health").stdout
    daemons.start()
    daemons.until(lambda: switch.requests and daemons.command("health").returncode == 0)
    assert healthz() == 200
    lab.set(0)
    daemons.until(lambda: daemons.events("unhealthy"))
    daemons.sweeps(3)
    pings, done = len(switch.requests), daemons.command("health")
    assert (healthz(), done.returncode, "chat not found" in done.stdout) == (503, 1, True)
    daemons.sweeps(5)
    assert len(switch.requests) == pings
    world.configure(**keys)
    daemons.process.send_signal(signal.SIGHUP)
    daemons.until_messages(1)
    daemons.until(lambda: len(switch.requests) > pings and healthz() == 200)


def test_health_fails_when_the_daemon_is_frozen(world, daemons):
    world.network.add("lab", 90)
    world.configure(**QUICK, host=[{"name": "lab"}])
    daemons.start()
    daemons.until(lambda: daemons.command("health").returncode == 0)
    daemons.process.send_signal(signal.SIGSTOP)
    until(lambda: "last saved sweep" in daemons.command("health").stdout)


def test_metrics_pass_promtool_and_leave_out_what_is_unknown(world, daemons):
    promtool = program("promtool", "apt-get install prometheus")
    world.network.add("lab", 0, 3)
    world.network.add("off", 0)
    world.network.unplug("off")
    [port] = free_ports(1)
    hosts = [{"name": 'l"a\\b', "address": "lab", "usd_per_hour": 3600}, {"name": "off"}]
    world.configure(**QUICK, policy=ADVISE, host=hosts, listen=f"127.0.0.1:{port}")
    daemons.start()
    daemons.until_messages(1)
    page = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    checked = subprocess.run([promtool, "check", "metrics"], input=page, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")

    def values(name):
        return [float(value) for value in re.findall(rf"^gpu_watchdog_{name}\b.* (\S+)$", page, re.MULTILINE)]

    assert values("workload_wasted_usd") == pytest.approx(values("workload_idle_seconds"), abs=0.06)
    assert (values("workload_gpu_utilization_ratio"), values("lane_up"), values("healthy")) == (
        [0, 0.03],
        [1],
        [1],
    )
    assert [
        len(values(name)) for name in ("workload_idle_seconds", "sweep_duration_seconds", "outbox_messages")
    ] == [1] * 3
    assert values("probe_failures_total")[0] > 0
    assert httpx.post(f"http://127.0.0.1:{port}/metrics").status_code == 405


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="needs Linux")
def test_nothing_listens_unless_asked(world, daemons):
    world.network.add("lab", 90)
    world.configure(**QUICK, host=[{"name": "lab"}])
    daemons.start()
    daemons.until(lambda: world.network.servers["lab"].sessions)
    own = {str(link.readlink()) for link in Path(f"/proc/{daemons.process.pid}/fd").iterdir()}
    rows = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    assert {row[3] for row in rows if f"socket:[{row[9]}]" in own} == {
        "01"
    }  # Established; none is listening.


def test_systemd_hears_that_it_is_ready_alive_and_stopping(world, daemons):
    world.network.add("lab", 90)
    world.configure(**QUICK, host=[{"name": "lab"}])
    name = f"gpu-watchdog-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(30)
        daemons.start(NOTIFY_SOCKET=f"@{name}", WATCHDOG_USEC="3000000")
        until(lambda: manager.recv(999) == b"READY=1")
        until(lambda: manager.recv(999) == b"STATUS=Watching 1 workload: 1 busy\nWATCHDOG=1")
        daemons.process.terminate()
        until(lambda: manager.recv(999) == b"STOPPING=1")


def test_the_journal_gets_one_line_per_event_with_its_priority(world, tmp_path):
    world.network.add("lab", 0)
    world.configure(**QUICK, policy=ADVISE, host=[{"name": "lab"}])
    log = tmp_path / "journal"
    log.touch()
    daemon = world.start_daemon(log, JOURNAL_STREAM=f"{log.stat().st_dev}:{log.stat().st_ino}")
    try:
        until(lambda: world.telegram.messages, log.read_text)
    finally:
        daemon.terminate()
        daemon.wait()
    needs_a_person = [line for line in log.read_text().splitlines() if not line.startswith("<6>")]
    assert [line.partition(" text=")[0] for line in needs_a_person] == [
        "<4>alert kind=gpu-idle-advisory workload=lab id=host:lab"
    ]
    world.configure(sample_every=1)
    done = subprocess.run(
        [*COMMAND, "run", "--log-format=journal"], env=world.environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr[:3]) == (2, "<3>")


def test_a_fleet_too_large_for_one_turn_of_the_loop_is_found_once_and_gets_its_new_rules(world, daemons):
    world.runpod.page_size = None
    for number in range(120):
        world.runpod.add_pod(f"pod-{number}", None, runtime={"gpus": [{"util": 90}]})
    world.configure(sample_every="1s", runpod=[world.runpod_table()])
    daemons.start()
    daemons.sweeps(1)
    world.configure(sample_every="1s", runpod=[world.runpod_table()], rule=[{"match": {}, "idle_percent": 7}])
    daemons.process.send_signal(signal.SIGHUP)
    daemons.until(lambda: "idle_percent = 7 (rule[1])" in daemons.command("explain", "pod-119").stdout)
    assert (len(daemons.events("found")), len(daemons.fleet())) == (120, 120)
