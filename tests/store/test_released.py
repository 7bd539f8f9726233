"""State that a release stored must open, whole, in every later one. `released/` has a dump for each format."""

import sqlite3
from contextlib import aclosing, closing
from pathlib import Path

import pytest

from watchdog.notify.wording import word
from watchdog.reports.bill import in_brief
from watchdog.reports.explain import explain
from watchdog.reports.fleet_summary import named
from watchdog.store import recall
from watchdog.store.ledger import Ledger
from watchdog.store.outbox import Outbox
from watchdog.store.peek import Peek
from watchdog.store.records import Records
from watchdog.store.rescue import open_come_what_may


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).with_name("released").glob("*.sql")), ids=lambda path: path.stem
)
async def test_it_opens_whole(tmp_path, dump):
    with closing(sqlite3.connect(tmp_path / "state.db")) as old:
        old.executescript(dump.read_text())
    database, set_aside = await open_come_what_may(tmp_path)
    async with aclosing(database):
        assert (set_aside, database.unsaved) == (None, None)
        [(_, workload, state)] = await Records(Ledger(database)).workloads()
        [waiting] = (await Outbox.load(Ledger(database))).pending.values()
    assert (workload.name, state.episode.advised, state.episode.seconds > 0) == ("train-7", True, True)
    assert word(waiting.alert)[-1] == ["[gpu-idle-advisory]"]
    with Peek(tmp_path) as peek:
        assert {len(sample.gpus) for _, sample, _ in recall.all_samples(peek, 0)} == {2}
        assert dict(explain(peek, workload.id, state.last_seen.epoch))["Now"][0].startswith("idle")
        assert "train-7" in in_brief(peek, 86400, state.last_seen.epoch)[-1]
        assert [row["name"] for row in named(peek.views())] == ["train-7"]
        assert [row["id"] for row in recall.find(peek, workload.provider_id)] == [workload.id]
