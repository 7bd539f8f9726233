"""The state that the first release stored opens whole, and its alerts read as they did."""

import json
import re
import sqlite3
import threading
from contextlib import aclosing, closing

import pytest

from tests.released.support import NOW, golden, load_state, user_version
from watchdog.destinations.telegram.markup import as_html
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.model import Alert, Condition, Kind, Moment
from watchdog.model.delivery import Delivery, Progress
from watchdog.notify import batching
from watchdog.policy.thresholds import Rulebook
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.migration import format_1
from watchdog.store.recovery import open_or_recover
from watchdog.store.schema import FORMAT, TABLES
from watchdog.store.store import Store
from watchdog.wording.alerts import word

# What the release said, and what was really seen.
REWORDED = {
    "has restarted": "has restarted, and has not been seen working yet",
    "has stopped restarting": "has stopped restarting, but has not been seen working",
    "has left the config, and is no longer watched": "is no longer watched",
    "that fault, or has been out of the pool for a day": "that fault",
    "no requests: it may be a forgotten server or notebook, or a dead worker.": "and someone is logged in: ask them whether they still need it.",
}


def corrected(text):
    for old, new in REWORDED.items():
        text = text.replace(old, new)
    return text


def gist(html):
    """Leaves out what has changed on purpose: a resolution's icon and last line, and the ids and length of a list."""
    html = re.sub("^(🏁|🔕|↪️)", "✅", html)
    if "\n• " in html:
        return re.sub(r"(?m)(?<=\w) \([\w/]+\)(?=[: ])|^(• sweep |… and ).*\n", "", html)
    return html.split("\n")[:2] if html.startswith("✅") else html


def rows(folder, query):
    with closing(sqlite3.connect(folder / "state.db")) as connection, connection:
        return connection.execute(query).fetchall()


async def migrated(folder):
    database = await open_or_recover(folder)
    async with aclosing(database):
        assert (database.repairs, database.unsaved) == ([], None)
        return await Store.load(database)


@pytest.fixture
def folder(tmp_path):
    return load_state(tmp_path / "state").parent


@pytest.fixture
async def deliveries(folder):
    await migrated(folder)
    found = rows(folder, "SELECT id, alert, progress FROM alerts LEFT JOIN deliveries ON alert_id = id")
    return {
        key: Delivery(key, "telegram", ALERT.load(alert), PROGRESS.load(progress) if progress else Progress())
        for key, alert, progress in found
    }


async def test_nothing_is_lost(folder):
    untouched = [f"SELECT * FROM {table}" for table in ("pins", "runs", "samples", "waits")]
    untouched.append("SELECT hour, run, held, idle, unobserved, unpriced_idle, wasted_usd FROM totals")
    before = [rows(folder, query) for query in untouched]
    facts = {name: json.loads(value) for name, value in rows(folder, "SELECT * FROM facts")}
    ids, pasts = (
        sorted(rows(folder, f"SELECT {c} FROM {t}")) for c, t in (("id", "states"), ("lineage", "pasts"))
    )
    waiting = rows(folder, "SELECT id FROM outbox WHERE status = 'pending'")
    snoozes = rows(folder, "SELECT lineage, since, until, who FROM snoozes")
    store, records, unreadable = await migrated(folder)
    assert (unreadable, user_version(folder)) == (None, FORMAT)
    assert {name for (name,) in rows(folder, "SELECT name FROM sqlite_master WHERE type = 'table'")} == set(
        TABLES
    )
    assert [rows(folder, query) for query in untouched] == before
    assert sorted((each.listed.id,) for each in records.workloads) == ids
    assert sorted((lineage,) for lineage in records.previous_runs) == pasts
    assert [(each.alert_id,) for each in store.outbox.pending()] == waiting != []
    assert rows(folder, "SELECT lineage, since, until, who FROM snoozes") == snoozes != []
    runs = [run for name, value in facts.items() if name.startswith("runs of") for run in value.values()]
    timed = sum(len(value) for name, value in facts.items() if name.startswith(("conditions of", "outages")))
    assert len(records.conditions) == timed + sum(bool(run["unread_since"]) for run in runs)
    assert len(records.detached_runs) == len(runs)
    assert store.metadata.get("last digest of telegram", 0.0) == facts["last digest"]


async def test_each_message_reads_as_it_did(deliveries):
    said = {
        str(key): {"kind": each.alert.kind, "loud": each.alert.loud, "html": gist(as_html(word(each.alert)))}
        for key, each in deliveries.items()
    }
    released = golden("messages.json").items()
    assert said == {key: each | {"html": gist(corrected(each["html"]))} for key, each in released}


async def test_each_list_reads_as_it_did(deliveries):
    for batch in golden("batches.json"):
        said = as_html(batching.message_for([deliveries[key] for key in batch["ids"]], batch["sent"]))
        assert gist(said) == gist(corrected(batch["html"]))


async def test_each_episode_that_was_announced_goes_on_as_the_same_episode(folder, deliveries):
    """With no sources left, every open episode is resolved, and must reply to the alert that began it."""
    _, records, _ = await migrated(folder)
    once = (Condition.RUN_ENDED, Condition.DIGEST, Condition.STATE_SET_ASIDE, Condition.UNREADABLE_JOBS)
    last = {
        each.alert.episode: each.alert for each in deliveries.values() if each.alert.condition not in once
    }
    engine, now = Engine(records), Moment(NOW + 3600, 0)
    outputs = [*engine.handle(events.Configured(Rulebook()), now), *engine.handle(events.Tick(), now)]
    ends = [each for each in outputs if isinstance(each, Alert)]
    assert {each.episode for each in ends} == {
        key for key, alert in last.items() if alert.kind is not Kind.RESOLVED
    }
    assert len(ends) == len({each.episode for each in ends})
    assert {word(each).icon for each in ends} <= {"🔕", "🏁"}


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        ("UPDATE states SET state = '{}' WHERE id = 'host:dgx'", "workloads host:dgx"),
        ("UPDATE states SET state = CAST(x'ff' AS TEXT) WHERE id = 'host:dgx'", "workloads host:dgx"),
        ("UPDATE facts SET value = '[1]' WHERE name = 'outages'", "facts outages"),
        ("UPDATE outbox SET message = json_set(message, '$.alert.topic', 'new') WHERE id = 1", "outbox 1"),
    ],
)
async def test_a_record_that_cannot_be_converted_is_set_aside_by_itself(folder, damage, name):
    rows(folder, damage)
    store, records, unreadable = await migrated(folder)
    assert (unreadable.named, rows(folder, "SELECT name FROM set_aside")) == ((name,), [(name,)])
    assert (len(records.workloads) >= 23, store.outbox.pending() != []) == (True, True)


async def test_a_migration_that_is_cut_short_leaves_format_1_whole(folder, monkeypatch):
    before = rows(folder, "SELECT * FROM outbox")
    monkeypatch.setattr(format_1.alerts, "progress", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await open_or_recover(folder)
    assert (user_version(folder), rows(folder, "SELECT * FROM outbox")) == (1, before)


async def test_it_waits_for_another_writer(folder):
    with closing(
        sqlite3.connect(folder / "state.db", isolation_level=None, check_same_thread=False)
    ) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(1.5, other.rollback)  # Longer than any other write waits.
        release.start()
        await migrated(folder)
        release.join()
    assert user_version(folder) == FORMAT
