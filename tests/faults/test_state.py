import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.daemon import QUICK
from tests.support.servers import unavailable
from tests.support.standins.server import HANG_UP
from tests.support.waiting import until
from watchdog.demo.world import COMMAND

ADVISE = {"advisory_after": "500ms"}


def kinds(world):
    return [message.kind for message in world.telegram.messages]


@pytest.fixture
def lab(world):
    world.configure(**QUICK, policy=ADVISE, host=[{"name": "lab"}])
    return world.network.add("lab", 90).machine


def test_on_a_full_disk_alerts_go_out_and_one_says_so(world, lab, daemons):
    with subprocess.Popen([*COMMAND, "run"], env=world.environment, stderr=subprocess.DEVNULL) as daemon:
        try:
            until(lambda: daemons.command("health").returncode == 0)
            resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            lab.set(0)
            until(
                lambda: sorted(kinds(world)) == ["gpu-idle-advisory", "state-unsaved"], lambda: kinds(world)
            )
            resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            until(lambda: "resolved" in kinds(world))
        finally:
            daemon.terminate()
    daemons.start()
    daemons.sweeps(15)
    assert (len(kinds(world)), daemons.fleet()["lab"]["gpu_idle_advised_phases"]) == (3, ["unknown"])


def test_a_read_only_state_folder_keeps_its_clocks_and_goes_on_alerting(world, lab, daemons):
    if os.geteuid() != 0:
        unavailable("mounting a folder read-only needs root")
    lab.set(0)
    daemons.start()
    daemons.until_messages(1)
    daemons.stop()
    world.network.add("new", 0)
    world.configure(**QUICK, policy=ADVISE, host=[{"name": "lab"}, {"name": "new"}])
    script = f'mount -o bind,ro {world.state_dir} {world.state_dir} && exec "$@"'
    with daemons.log.open("a") as log:
        daemons.process = subprocess.Popen(
            ["unshare", "-m", "sh", "-c", script, "sh", *COMMAND, "run"], env=world.environment, stderr=log
        )
    daemons.until_messages(3)
    daemons.sweeps(10)
    assert sorted(daemons.alerts()[1:]) == [("gpu-watchdog", "state-unsaved"), ("new", "gpu-idle-advisory")]


def test_a_state_folder_that_cannot_be_made(world, lab, daemons):
    world.state_dir.touch()
    daemons.start()
    assert "Check state_dir" in daemons.until_messages(1)[0].text


@pytest.mark.parametrize("damage", ["header", "pages"])
def test_a_corrupt_database_is_set_aside_and_reported(world, lab, daemons, damage):
    daemons.start()
    daemons.until_state("lab", "busy")
    daemons.stop()
    file = world.state_dir / "state.db"
    data = file.read_bytes()
    file.write_bytes(
        data := {
            "header": b"x" * 99 + data[99:],
            "pages": data[:4096] + b"x" * 20000 + data[24096:],
        }[damage]
    )
    daemons.start()
    message = daemons.until_messages(1)[0]
    [aside] = (path for path in world.state_dir.glob("*corrupt*") if not path.name.endswith(("-wal", "-shm")))
    assert (aside.read_bytes() == data, str(aside) in message.text, message.loud) == (True, True, True)
    daemons.until_state("lab", "busy")


def test_the_daemon_refuses_state_from_a_newer_release_untouched(world, lab, daemons):
    world.state_dir.mkdir()
    with closing(sqlite3.connect(world.state_dir / "state.db")) as database:
        database.execute("PRAGMA user_version = 999")
    before = {path: path.read_bytes() for path in world.state_dir.iterdir()}
    done = daemons.command("run")
    assert (done.returncode, "newer" in done.stderr) == (1, True)
    assert {path: path.read_bytes() for path in world.state_dir.iterdir()} == before


@pytest.mark.parametrize(
    ("damage", "record"),
    [
        (
            "UPDATE states SET state = replace(state, '\"status\":', '\"status\"!') WHERE id = 'host:lab'",
            "workloads host:lab",
        ),
        (
            "UPDATE alerts SET alert = json_set(alert, '$.facts.type', 'new') WHERE lineage = 'host:lab'",
            "deliveries",
        ),
        ("INSERT INTO previous_runs VALUES (CAST(x'ff' AS TEXT), '{\"ended\": 1}')", "previous_runs"),
        ("INSERT INTO conditions VALUES ('leak', 'x', '[1]')", "conditions leak x"),
        ("UPDATE metadata SET value = CAST(x'ff' AS TEXT) WHERE name = 'swept'", "metadata swept"),
    ],
)
def test_one_record_that_cannot_be_read_is_set_aside_by_itself_and_reported_once(
    world, lab, daemons, damage, record
):
    lab.set(0)
    world.network.add("other", 0)
    world.configure(**QUICK, policy=ADVISE, host=[{"name": "lab"}, {"name": "other"}])
    world.telegram.outage = HANG_UP
    daemons.start()
    daemons.until(lambda: len(daemons.alerts()) == 2)
    daemons.stop()
    since = daemons.fleet()["other"]["gpu_idle_since_epoch"]
    with closing(sqlite3.connect(world.state_dir / "state.db")) as database, database:
        database.execute(damage)
    assert daemons.command("status").returncode == 0
    world.telegram.outage = None
    daemons.start()
    assert f"• {record}" in daemons.told("state-unsaved").text
    daemons.until(lambda: any(message.text.startswith("💤 other") for message in world.telegram.messages))
    daemons.stop()
    daemons.start()
    daemons.sweeps(3)
    assert [kind for _, kind in daemons.alerts()].count("state-unsaved") == 1
    assert (daemons.fleet()["other"]["gpu_idle_since_epoch"], list(world.state_dir.glob("*corrupt*"))) == (
        since,
        [],
    )
