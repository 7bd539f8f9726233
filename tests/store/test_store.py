import sqlite3
import stat
import threading
from contextlib import aclosing, closing
from dataclasses import replace

import pytest

from tests.support.sampling import on
from tests.support.timeline import Life, gpus, idle
from watchdog.engine.records import WorkloadChanged
from watchdog.model import Endpoint
from watchdog.store.database import Database
from watchdog.store.liveness import daemon_lock
from watchdog.store.pins import StoredPins
from watchdog.store.schema import StoreError
from watchdog.store.store import Store


@pytest.fixture
async def database(tmp_path):
    async with aclosing(await Database.open(tmp_path / "state")) as database:
        yield database


async def test_it_is_private_in_wal_mode_and_used_off_the_loop(database):
    assert stat.S_IMODE(database.path.stat().st_mode) == 0o600
    assert await database.rows("PRAGMA journal_mode") == [("wal",)]
    assert await database.run(lambda _: threading.current_thread()) is not threading.current_thread()


async def test_a_state_change_and_its_alert_are_saved_together_or_not_at_all(database):
    life, (store, _, _) = Life(gpus(8)).play(idle(31, "upload")), await Store.load(database)
    workload = on(Endpoint("n", "n", via=Endpoint("login", "login")), 0, 1)
    store.recorder.record(WorkloadChanged(replace(life.tracked, listed=workload)), life.now)
    store.outbox.add(life.alerts[0][1], {"chat": {"room": 7}})
    store.writes.stage("last", "INSERT INTO nowhere VALUES (1)")
    await store.writes.commit()
    again, records, _ = await Store.load(database)
    assert (records.workloads, again.outbox.pending()) == ([], [])
    assert (len(store.outbox.pending()), bool(store.writes.error)) == (1, True)
    store.writes.stage("last", "SELECT 1")
    await store.writes.commit()
    again, records, _ = await Store.load(database)
    assert records.workloads == [(life.tracked.source, workload, life.state)]
    assert (again.outbox.pending(), store.writes.error) == (store.outbox.pending(), None)


def test_a_second_daemon_is_locked_out(tmp_path):
    with (
        daemon_lock(tmp_path),
        pytest.raises(StoreError, match="another gpu-watchdog"),
        daemon_lock(tmp_path),
    ):
        pass


async def test_state_from_a_newer_release_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = (tmp_path / "state.db").read_bytes()
    with pytest.raises(StoreError, match="newer"):
        await Database.open(tmp_path)
    assert (tmp_path / "state.db").read_bytes() == before


async def test_a_pin_is_forgotten_by_name_or_by_address(database):
    pins = StoredPins(database)
    await pins.set_pin("login>10.0.0.5:22", "node01", "a")
    await pins.set_pin("gcp:1", "train-7", "b")
    assert [await pins.forget(name) for name in ("login", "10.0.0.5")] == [[], ["login>10.0.0.5:22"]]
    assert (await pins.pin("gcp:1"), await pins.forget("train-7"), await pins.pin("gcp:1")) == (
        "b",
        ["gcp:1"],
        None,
    )
