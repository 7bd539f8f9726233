"""What keeps a state of gigabytes from holding the daemon up. The sizes at which that starts are lowered here."""

import socket
import sqlite3
import time
from contextlib import aclosing, closing

import anyio
import pytest
from structlog.testing import capture_logs

from tests.released.support import load_state, user_version
from tests.support.daemon import QUICK
from tests.support.waiting import eventually
from watchdog.reports.recorded import history
from watchdog.store import pruning, recovery
from watchdog.store.migration import history as history_migration
from watchdog.store.reader import StateReader
from watchdog.store.recovery import check_history, open_or_recover
from watchdog.store.store import Store


def rows(folder, query, *values):
    with closing(sqlite3.connect(folder / "state.db")) as connection, connection:
        return connection.execute(query, values).fetchall()


@pytest.fixture
def old(tmp_path):
    return load_state(tmp_path / "state").parent


@pytest.fixture
async def folder(old):
    await (await open_or_recover(old)).aclose()
    return old


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(recovery, "_CHECKED_AT_ONCE", 0)


def damage(folder, name):
    [(page,)] = rows(folder, "SELECT rootpage FROM sqlite_master WHERE name = ?", name)
    with (folder / "state.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"x" * 4096)


async def test_damage_to_the_history_is_found_after_the_start_and_repaired(folder, large):
    totals = rows(folder, "SELECT * FROM totals")
    damage(folder, "samples")
    async with aclosing(await open_or_recover(folder)) as database:
        assert database.repairs == []
        await check_history(database)
        assert [each.damaged for each in database.repairs] == [("samples",)]
    assert (rows(folder, "PRAGMA quick_check"), rows(folder, "SELECT * FROM totals")) == ([("ok",)], totals)


@pytest.mark.parametrize("table", ["snoozes", "alerts", "deliveries_pending"])
async def test_damage_that_the_start_runs_into_costs_no_clock(folder, large, table):
    [(workloads,)] = rows(folder, "SELECT count(*) FROM states")
    damage(folder, table)
    async with aclosing(await open_or_recover(folder)) as database:
        _, records, _ = await Store.load(database)
        assert (len(database.repairs), len(records.workloads)) == (1, workloads)


async def test_damage_that_a_migration_runs_into_is_set_aside(old, large):
    [(runs,)] = rows(old, "SELECT count(*) FROM totals")
    damage(old, "outbox")
    async with aclosing(await open_or_recover(old)) as database:
        assert (len(database.repairs), database.unsaved) == (1, None)
    assert rows(old, "SELECT count(spent_usd) FROM totals") == [(runs,)]


async def test_a_migration_logs_its_progress_and_is_undone_if_it_is_cut_short(old, monkeypatch):
    before = rows(old, "SELECT * FROM totals")
    with monkeypatch.context() as patch, capture_logs() as lines, pytest.raises(ZeroDivisionError):
        patch.setattr(history_migration, "create_index", lambda *_: 1 / 0)
        await open_or_recover(old)
    assert (lines[0]["part"], lines[-1]["done"], lines[-1]["of"]) == ("alerts", len(before), len(before))
    assert (user_version(old), rows(old, "SELECT * FROM totals")) == (1, before)


def test_while_the_state_is_opened_systemd_is_asked_for_time_and_sigterm_is_obeyed(world, daemons):
    world.network.add("lab", 90)
    world.configure(**QUICK, host=[{"name": "lab"}])
    with (
        closing(sqlite3.connect(load_state(world.state_dir), isolation_level=None)) as other,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        other.execute("BEGIN IMMEDIATE")  # The migration waits for this.
        systemd.bind(address := str(world.folder / "notify"))
        systemd.settimeout(60)
        daemons.process = world.start_daemon(daemons.log, NOTIFY_SOCKET=address)
        assert b"EXTEND_TIMEOUT_USEC=60000000" in systemd.recv(4096)
        daemons.stop()
    assert user_version(world.state_dir) == 1


async def test_pruning_goes_in_steps_and_leaves_what_is_kept(folder, monkeypatch):
    monkeypatch.setattr(pruning, "_ROWS_AT_ONCE", 5)
    [(last,)] = rows(folder, "SELECT max(time) FROM samples")
    kept = rows(folder, "SELECT * FROM samples WHERE time >= ?", last - 1200_000)
    totals, counts = rows(folder, "SELECT * FROM totals"), set()
    async with aclosing(await open_or_recover(folder)) as database, anyio.create_task_group() as tasks:
        tasks.start_soon(pruning.prune, database, last / 1000, 1200, 86400)
        while len(kept) not in counts:
            counts.add((await database.rows("SELECT count(*) FROM samples"))[0][0])
    assert len(counts) > 5
    assert (rows(folder, "SELECT * FROM samples"), rows(folder, "SELECT * FROM totals")) == (kept, totals)


async def test_pruning_waits_while_a_reader_keeps_the_log_from_being_emptied(folder, monkeypatch):
    monkeypatch.setattr(pruning, "_ROWS_AT_ONCE", 5)
    monkeypatch.setattr(pruning, "_MOST_LOG_PAGES", 1)
    looks, look = [], pruning._log_is_held_up
    monkeypatch.setattr(pruning, "_log_is_held_up", lambda each: looks.append(look(each)) or looks[-1])
    async with aclosing(await open_or_recover(folder)) as database, anyio.create_task_group() as tasks:
        with StateReader(folder):
            tasks.start_soon(pruning.prune, database, time.time() + 10**9, 0, 0)
            await eventually(lambda: looks.count(True) > 1)
            assert rows(folder, "SELECT count(*) > 100 FROM samples") == [(1,)]
    left = [
        rows(folder, f"SELECT * FROM {each}") for each in ("samples", "totals", "waits", "runs WHERE ended")
    ]
    assert left == [[]] * 4


def test_replay_reads_no_run_that_ended_before_the_samples_that_are_kept(folder):
    rows(
        folder,
        "INSERT INTO runs SELECT 999, 'ancient', json_set(workload, '$.id', 'ancient'), 5 FROM runs LIMIT 1",
    )
    with StateReader(folder) as reader:
        events = [repr(event) for event, _ in history(reader, 0)]
    assert (len(events) > 200, [each for each in events if "ancient" in each]) == (True, [])
