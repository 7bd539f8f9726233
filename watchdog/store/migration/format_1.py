"""Converts the tables of format 1. The pins stay as they are, and `history` sees to the history.

It works on JSON alone, and uses none of today's classes, so that it goes on writing format 2 as they change.
"""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from watchdog.store.migration import format_1_alerts as alerts
from watchdog.store.migration import format_1_state as state
from watchdog.store.migration.progress import log_progress
from watchdog.store.schema import create_tables, set_aside

_OLD = ("workloads", "states", "pasts", "facts", "outbox", "snoozes")
_NEW = (
    "workloads",
    "states",
    "previous_runs",
    "conditions",
    "detached_runs",
    "metadata",
    "alerts",
    "deliveries",
    "snoozes",
    "set_aside",
)
# The only destination that format 1 had.
_DESTINATION = "telegram"
_VIEWS = (
    """CREATE TEMP VIEW alerts AS
    SELECT id, subject AS lineage, raised, alert_of(CAST(message AS BLOB)) AS alert FROM main.outbox""",
    f"""CREATE TEMP VIEW deliveries AS
    SELECT id AS alert_id, '{_DESTINATION}' AS destination, '' AS recipient, status, telegram_id AS message_id,
        progress_of(CAST(message AS BLOB)) AS progress
    FROM main.outbox WHERE status != 'logged'""",
)
_ALERTS_PER_LOG_LINE = 10_000
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
_LATEST_SAMPLE = (
    "SELECT sample FROM main.samples WHERE time = ? AND run = (SELECT key FROM main.runs WHERE id = ?)"
)


def convert_in_place(connection: sqlite3.Connection) -> None:
    connection.execute("DROP INDEX workloads_by_lineage")
    for table in _OLD:
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_tables(connection, _NEW)
    converter = _Converter(connection, "main.old_")
    converter.records()
    converter.outbox()
    for table in _OLD:
        connection.execute(f"DROP TABLE old_{table}")


def convert_to_temporary(connection: sqlite3.Connection) -> None:
    """SQLite looks a table up among the temporary ones first, so these hide the file's own."""
    create_tables(connection, set(_NEW) - {"alerts", "deliveries"}, "temp")
    _Converter(connection, "main.").records()
    # The outbox can be large, so its rows are converted only as they are asked for.
    connection.create_function(
        "alert_of", 1, partial(_converted, lambda message: alerts.alert(message["alert"]))
    )
    connection.create_function("progress_of", 1, partial(_converted, alerts.progress))
    for view in _VIEWS:
        connection.execute(view)


def _converted(convert: Callable[[Any], alerts.Json], text: bytes) -> str:
    """Returns a part of a row of the outbox, or an empty text, which no reader takes for a record."""
    try:
        return json.dumps(convert(json.loads(text)))
    except _UNREADABLE:
        return ""


class _Converter:
    """Reads the tables whose names start with `old`, and fills the new ones."""

    def __init__(self, connection: sqlite3.Connection, old: str) -> None:
        self._connection = connection
        self._old = old
        self._gateways: dict[str, set[str]] = {}
        """The sources that have workloads behind each gateway."""
        self._sources: dict[str, set[str]] = {}
        """The sources of each lane."""
        self._lingering: set[str] = set()

    def records(self) -> None:
        old, rows = self._old, self._connection.execute
        # Texts are read as bytes, so that one which is not UTF-8 spoils only its own record.
        facts = dict(rows(f"SELECT name, CAST(value AS BLOB) FROM {old}facts").fetchall())
        for name, value in facts.items():
            if name != "outages":
                with self._or_set_aside(f"facts {name}", value):
                    self._fact(name, json.loads(value))
        texts = ", ".join(f"CAST({column} AS BLOB)" for column in ("workload", "limits", "state", "view"))
        for key, *columns in rows(
            f"SELECT id, source, {texts} FROM {old}workloads JOIN {old}states USING (id)"
        ):
            with self._or_set_aside(f"workloads {key}", *columns):
                self._workload(key, columns[0], *map(json.loads, columns[1:]))
        with self._or_set_aside("facts outages", facts.get("outages")):
            for key, outage in json.loads(facts.get("outages", "{}")).items():
                with self._or_set_aside(f"facts outages {key}", json.dumps(outage)):
                    sources = self._gateways.get(key) or self._sources.get(outage["subject"]["lane"], set())
                    self._put("conditions", *state.outage(key, outage, sorted(sources)))
        for lineage, text in rows(f"SELECT lineage, CAST(past AS BLOB) FROM {old}pasts"):
            with self._or_set_aside(f"pasts {lineage}", text):
                self._put("previous_runs", lineage, state.past(json.loads(text)))
        for lineage, topic, *rest in rows(f"SELECT * FROM {old}snoozes"):
            with self._or_set_aside(f"snoozes {lineage}", topic, *rest):
                self._put("snoozes", lineage, topic and alerts.CONDITIONS[topic], *rest)

    def _workload(self, key: str, source: str, workload: Any, limits: Any, old_state: Any, view: Any) -> None:
        new_state = state.workload_state(old_state, workload, view, limits, lingering=key in self._lingering)
        new_workload, thresholds = state.workload(workload), state.thresholds(limits)
        seen = round(old_state["last_seen"]["epoch"] * 1000) if old_state["last_seen"] else None
        sample = self._connection.execute(_LATEST_SAMPLE, (seen, key)).fetchone()
        self._put("workloads", key, workload["lineage"], source, new_workload, thresholds)
        self._put("states", key, new_state, view, sample[0] if sample else None)
        if barrier := old_state["barrier"]:
            self._gateways.setdefault(f"gateway:{barrier['name']}", set()).add(source)

    def _fact(self, name: str, value: Any) -> None:
        if name.startswith("conditions of "):
            for key, standing in value.items():
                with self._or_set_aside(f"facts {name} {key}", json.dumps(standing)):
                    condition, its_id, record = state.standing(
                        name.removeprefix("conditions of "), key, standing
                    )
                    self._put("conditions", condition, its_id, record)
                    self._lingering |= {its_id} if condition == "lingering" else set()
        elif name.startswith("runs of "):
            source = f"gcp:{name.removeprefix('runs of ')}"
            for prefix, run in value.items():
                with self._or_set_aside(f"facts {name} {prefix}", json.dumps(run)):
                    self._put("detached_runs", source, prefix, state.detached_run(run))
                    if run["unread_since"]:
                        self._put(
                            "conditions", "run-unreadable", prefix, state.unread_run(source, prefix, run)
                        )
                    self._lingering |= (
                        {run["machine"]["workload"]["id"]} if run["machine"] and run["ended"] else set()
                    )
        elif name == "conflict":
            text = f"Buttons and commands may go unheard: {value['error']}"
            self._put("metadata", f"warning of {_DESTINATION}", {"epoch": value["epoch"], "text": text})
        else:
            self._put(
                "metadata", f"{name} of {_DESTINATION}" if name == "last digest" else name, json.dumps(value)
            )
            for lane in value if name == "lanes" else ():
                self._sources.setdefault(lane["lane"], set()).add(f"{lane['lane']}:{lane['name']}")

    def outbox(self) -> None:
        query = f"SELECT id, subject, raised, CAST(message AS BLOB) FROM {self._old}outbox"
        [(rows,)] = self._connection.execute(f"SELECT count(*) FROM {self._old}outbox")
        for done, (key, lineage, raised, text) in enumerate(self._connection.execute(query)):
            if done % _ALERTS_PER_LOG_LINE == 0:
                log_progress("alerts", done, rows)
            with self._or_set_aside(f"outbox {key}", text):
                message = json.loads(text)
                alert, progress = alerts.alert(message["alert"]), alerts.progress(message)
                self._put("alerts", key, lineage, raised, alert)
                if message["status"] != "logged":
                    self._put(
                        "deliveries",
                        key,
                        _DESTINATION,
                        "",
                        message["status"],
                        message["telegram_id"],
                        progress,
                    )

    def _put(self, table: str, *values: object) -> None:
        cells = [json.dumps(value) if isinstance(value, dict) else value for value in values]
        self._connection.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(cells))})", cells)

    @contextlib.contextmanager
    def _or_set_aside(self, name: str, *columns: object) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE:
            self._connection.execute(*set_aside(name, *columns))
