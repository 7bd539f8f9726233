"""Reads the state when the daemon starts. A record that cannot be read is set aside by itself."""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from watchdog.engine.engine import Engine
from watchdog.engine.records import Records, SavedWorkload
from watchdog.model import Condition
from watchdog.model.delivery import Delivery
from watchdog.store.database import Statement
from watchdog.store.episodes import Episodes, read_episodes
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.forms.state import ACTIVE_CONDITION, DETACHED_RUN, PREVIOUS_RUN, WORKLOAD_STATE
from watchdog.store.forms.workloads import MOMENT, WORKLOAD
from watchdog.store.schema import set_aside

T = TypeVar("T")


@dataclass
class Loaded:
    """All that the daemon starts from."""

    records: Records = field(default_factory=Records)
    pending: list[Delivery] = field(default_factory=list)
    last_alert_id: int = 0
    episodes: Episodes = field(default_factory=Episodes)
    metadata: dict[str, Any] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    """The names of the records that are set aside, now or by a migration, and that nobody has been told of."""
    repairs: list[Statement] = field(default_factory=list)
    """What sets them aside. It is to be committed together with the alert that says so."""


def load(connection: sqlite3.Connection) -> Loaded:
    loaded = Loaded()
    records = loaded.records
    loaded.unreadable += (
        name for (name,) in connection.execute("SELECT name FROM set_aside WHERE NOT reported")
    )

    def read(tables: str, keys: str, columns: str, parse: Callable[..., T], only: str = "") -> Iterator[T]:
        """Yields each row that `parse` can read from its keys and columns. `tables` are joined on their keys."""
        names, key_names = tables.split(), keys.split()
        selected = ", ".join(f"CAST({column} AS BLOB)" for column in (*key_names, *columns.split()))
        for row in connection.execute(f"SELECT {selected} FROM {only or ' NATURAL JOIN '.join(names)}"):
            key, values = row[: len(key_names)], row[len(key_names) :]
            try:
                yield parse(*map(bytes.decode, row))
            except (ValueError, TypeError):
                loaded.unreadable.append(
                    name := b" ".join((names[0].encode(), *key)).decode(errors="replace")
                )
                loaded.repairs.append(set_aside(name, *values))
                where = " AND ".join(f"CAST({each} AS BLOB) = ?" for each in key_names)
                loaded.repairs += ((f"DELETE FROM {table} WHERE {where}", key) for table in names)

    records.workloads += read(
        "workloads states",
        "id",
        "source workload state",
        lambda _, source, listed, state: SavedWorkload(
            source, WORKLOAD.load(listed), WORKLOAD_STATE.load(state)
        ),
    )
    records.previous_runs.update(
        read("previous_runs", "lineage", "record", lambda lineage, text: (lineage, PREVIOUS_RUN.load(text)))
    )
    records.conditions.update(
        read(
            "conditions",
            "condition id",
            "record",
            lambda condition, key, text: ((Condition(condition), key), ACTIVE_CONDITION.load(text)),
        )
    )
    records.detached_runs.update(
        read(
            "detached_runs",
            "source prefix",
            "record",
            lambda source, prefix, text: ((source, prefix), DETACHED_RUN.load(text)),
        )
    )
    loaded.metadata.update(read("metadata", "name", "value", lambda name, text: (name, json.loads(text))))
    with contextlib.suppress(KeyError, ValueError):
        records.last_tick = MOMENT.load(json.dumps(loaded.metadata["swept"]))
    loaded.pending += read(
        "deliveries",
        "alert_id destination recipient",
        "alert progress",
        lambda key, destination, _, alert, progress: Delivery(
            int(key), destination, ALERT.load(alert), PROGRESS.load(progress)
        ),
        only="deliveries JOIN alerts ON id = alert_id WHERE status = 'pending' ORDER BY alert_id",
    )
    [(loaded.last_alert_id,)] = connection.execute("SELECT coalesce(max(id), 0) FROM alerts")
    loaded.episodes = read_episodes(connection, Engine(records).open_episodes())
    if loaded.unreadable:
        loaded.repairs.append(("UPDATE set_aside SET reported = 1", ()))
    return loaded
