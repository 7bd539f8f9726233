"""What the running daemon holds wins over whatever becomes of its file."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.daemon import QUICK
from tests.support.standins.server import HANG_UP


@pytest.fixture
def waiting(world, daemons):
    """A daemon with a snooze and an alert that Telegram has not taken. Returns when the idleness began."""
    world.network.add("lab", 0)
    world.network.add("quiet", 90)
    world.configure(**QUICK, policy={"advisory_after": "1s"}, host=[{"name": "lab"}, {"name": "quiet"}])
    world.telegram.outage = HANG_UP
    daemons.start()
    daemons.until(daemons.alerts)
    assert daemons.command("snooze", "quiet", "1h").returncode == 0
    daemons.sweeps(3)
    return daemons.fleet()["lab"]["gpu_idle_since_epoch"]


def assert_nothing_lost(world, daemons, since):
    world.telegram.outage = None
    daemons.start()
    assert "lab" in daemons.told("gpu-idle-advisory").text
    daemons.sweeps(3)
    fleet = daemons.fleet()
    assert (fleet["lab"]["gpu_idle_since_epoch"], bool(fleet["quiet"]["snoozed_until"])) == (since, True)
    assert daemons.alerts().count(("lab", "gpu-idle-advisory")) == 1


def strange_file(world):
    with closing(sqlite3.connect(path := world.folder / "strange.db")) as database, database:
        database.execute("CREATE TABLE theirs AS SELECT 'keep me' AS text")
    return path


def delete_all(world):
    for path in world.state_dir.glob("state.db*"):
        path.unlink()


HARMS = {
    "deleted": lambda world: (world.state_dir / "state.db").unlink(),
    "deleted with its log": delete_all,
    "folder deleted": lambda world: shutil.rmtree(world.state_dir, ignore_errors=True),
    "replaced": lambda world: strange_file(world).replace(world.state_dir / "state.db"),
    "written over": lambda world: shutil.copyfile(strange_file(world), world.state_dir / "state.db"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_file_that_is_deleted_or_replaced_is_saved_again(world, daemons, waiting, harm):
    HARMS[harm](world)
    daemons.until(lambda: ("gpu-watchdog", "state-unsaved") in daemons.alerts())
    daemons.sweeps(3)
    daemons.stop()
    assert_nothing_lost(world, daemons, waiting)
    kept = [path for path in world.state_dir.glob("*replaced*") if b"keep me" in path.read_bytes()]
    assert len(kept) == (harm in ("replaced", "written over"))


def test_a_corrupt_page_among_the_samples_costs_only_samples(world, daemons, waiting):
    daemons.stop()
    file = world.state_dir / "state.db"
    with closing(sqlite3.connect(file)) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'samples'")
        [(size,)] = database.execute("PRAGMA page_size")
        [(held,)] = database.execute("SELECT sum(held) FROM totals")
    with file.open("r+b") as data:
        data.seek((page - 1) * size)
        data.write(b"x" * size)
    assert_nothing_lost(world, daemons, waiting)
    assert "samples" in daemons.told("state-unsaved").text
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT sum(held) FROM totals").fetchone()[0] >= held > 0


def test_a_backup_of_a_running_daemon_opens_whole_beside_the_log_of_a_killed_one(world, daemons, waiting):
    done = daemons.command("backup", copy := world.folder / "backup.db")
    assert (done.returncode, copy.stat().st_mode & 0o777) == (0, 0o600)
    daemons.sweeps(5)
    daemons.process.kill()
    daemons.process.wait()
    shutil.copyfile(copy, world.state_dir / "state.db")
    assert_nothing_lost(world, daemons, waiting)
    assert ("gpu-watchdog", "state-unsaved") not in daemons.alerts()


def test_a_backup_overwrites_nothing_but_a_backup(world, daemons, waiting):
    (notes := world.folder / "notes.txt").write_text("mine")
    for target, said in [
        (notes, "is not a backup"),
        (world.state_dir / "state.db", "the state itself"),
        (world.folder / "absent" / "backup.db", "Check its folder"),
    ]:
        done = daemons.command("backup", target)
        assert (done.returncode, said in done.stderr) == (1, True)
    assert notes.read_text() == "mine"
