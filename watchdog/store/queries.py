"""Reads back what the daemon has stored, through a `StateReader`."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from watchdog.engine.forecast import Case
from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.model import Alert, Condition, Moment, Sample, Workload
from watchdog.model.delivery import Delivery
from watchdog.policy.silences import Silence
from watchdog.store import sample_codec
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.forms.state import ACTIVE_CONDITION, DETACHED_RUN, THRESHOLDS, WORKLOAD_STATE
from watchdog.store.forms.workloads import WORKLOAD
from watchdog.store.reader import StateReader
from watchdog.store.snoozes import silence_of

_LINGERING = f"""
    SELECT json_extract(record, '$.subject.lineage') FROM conditions
    WHERE condition = '{Condition.LINGERING}' AND json_valid(record) AND json_extract(record, '$.subject.name') = :name
"""
# A snoozed machine that has been stopped, and a VM that lingers without GPUs, are not in the fleet.
_UNLISTED = f"""
    SELECT json_extract(workload, '$.lineage') AS its FROM runs
    WHERE json_valid(workload) AND json_extract(workload, '$.name') = :name AND its IN (SELECT lineage FROM snoozes)
    UNION SELECT lineage FROM alerts
    WHERE lineage IN (SELECT lineage FROM snoozes) AND json_valid(alert)
        AND json_extract(alert, '$.subject.name') = :name
    UNION {_LINGERING}
"""
_DELIVERIES = "SELECT destination, CAST(progress AS BLOB) FROM deliveries WHERE alert_id = ?"


class Sent(NamedTuple):
    """An alert, with its way to each destination."""

    alert: Alert
    deliveries: list[Delivery]


class NoSuchWorkload(WatchdogError):
    """No running workload has a name."""

    def __init__(self, name: str, close: list[str]) -> None:
        self.hint = f"Did you mean {' or '.join(close)}?" if close else ""
        fix = self.hint or "It may have ended; status lists what there is."
        super().__init__(f"no workload is called {name}. {fix}")


def find(reader: StateReader, name: str) -> list[dict[str, Any]]:
    """Returns the public rows of the workloads that have this name or id. A job array's id finds all its tasks."""
    rows = reader.workload_rows()
    found = (
        [row for row in rows if name in (row["name"], row["id"])]
        or [
            row
            for row in rows
            if name in _ids(row["provider_id"] or "") or name.lower() == row["name"].lower()
        ]
        # Lists write "name (id)" where several workloads share a name.
        or [row for row in rows if name == f"{row['name']} ({row['provider_id']})"]
    )
    if not found and reader.connection.execute(_LINGERING, {"name": name}).fetchone():
        raise WatchdogError(
            f"{name} has no GPUs, but is still running after its run. `gpu-watchdog triage` says more."
        )
    if not found:
        raise NoSuchWorkload(name, get_close_matches(name, {row["name"] for row in rows}, 3))
    return found


def _ids(provider_id: str) -> tuple[str, ...]:
    part = re.fullmatch(r"([0-9]+)[_+.][0-9]+", provider_id)
    return (provider_id, part[1]) if part else (provider_id,) if provider_id else ()


def lineages(reader: StateReader, name: str) -> list[str]:
    """Returns the lineage of everything that a snooze of this name can be for."""
    try:
        rows = find(reader, name)
    except WatchdogError:
        if unlisted := [lineage for (lineage,) in reader.connection.execute(_UNLISTED, {"name": name})]:
            return unlisted
        raise
    query = "SELECT lineage FROM workloads WHERE id = ?"
    return [reader.connection.execute(query, (row["id"],)).fetchone()[0] for row in rows]


def silences(reader: StateReader, lineage: str, now: float) -> list[tuple[Silence, str]]:
    """Returns the silences of a lineage, each with who asked for it."""
    query = (
        "SELECT until, condition, since, who FROM snoozes WHERE lineage = ? AND until > ? ORDER BY condition"
    )
    rows = reader.connection.execute(query, (lineage, now))
    return [(silence, row[3]) for row in rows if (silence := silence_of(*row[:3]))]


def case(reader: StateReader, workload_id: str, now: float) -> Case:
    """Returns all that is stored of one running workload."""
    execute = reader.connection.execute
    query = "SELECT source, workload, thresholds, state, view, sample FROM workloads NATURAL JOIN states WHERE id = ?"
    if not (found := execute(query, (workload_id,)).fetchone()):
        raise WatchdogError("that workload has ended.")
    source, listed, thresholds, state, view, sample = found
    query = "SELECT record FROM conditions WHERE condition = ? AND id = ?"
    lingering = execute(query, (Condition.LINGERING.value, workload_id)).fetchone()
    query = """
        SELECT record FROM detached_runs
        WHERE source = ? AND json_valid(record) AND json_extract(record, '$.machine.workload.id') = ?
    """
    run = execute(query, (source, workload_id)).fetchone()
    try:
        row = json.loads(view)
        judged = {
            key: row[key] for key in ("owner", "gpu_count", "gpu_type", "usd_per_hour", "price_is_estimate")
        }
        workload = replace(WORKLOAD.load(listed), **judged)
        return Case(
            workload,
            WORKLOAD_STATE.load(state),
            THRESHOLDS.load(thresholds),
            sample_codec.decode(0, sample)[0] if sample else None,
            [silence for silence, _ in silences(reader, workload.lineage, now)],
            ACTIVE_CONDITION.load(lingering[0]) if lingering else None,
            DETACHED_RUN.load(run[0]) if run else None,
        )
    except ValueError:
        raise WatchdogError(
            "its stored state cannot be read. The daemon sets that aside when it starts."
        ) from None


def alerts_where(reader: StateReader, condition: str, values: Mapping[str, Any], most: int) -> list[Sent]:
    """Returns the latest alerts that meet a condition in SQL, oldest first."""
    execute, found = reader.connection.execute, []
    query = f"SELECT id, CAST(alert AS BLOB) FROM alerts WHERE {condition} ORDER BY id DESC LIMIT {most:d}"
    for key, text in reversed(execute(query, values).fetchall()):
        with contextlib.suppress(ValueError):
            alert, rows = ALERT.load(text), execute(_DELIVERIES, (key,))
            found.append(
                Sent(alert, [Delivery(key, name, alert, PROGRESS.load(each)) for name, each in rows])
            )
    return found


def recent_samples(reader: StateReader, workload_id: str, since: float) -> list[tuple[Sample, Moment]]:
    return recent_samples_of_each(reader, [workload_id], since)[workload_id]


def recent_samples_of_each(
    reader: StateReader, workload_ids: Sequence[str], since: float
) -> dict[str, list[tuple[Sample, Moment]]]:
    """Samples are stored in order of time, so reading those of several workloads takes no longer than of one."""
    execute, marks = reader.connection.execute, ", ".join("?" * len(workload_ids))
    ids = dict(execute(f"SELECT key, id FROM runs WHERE id IN ({marks})", workload_ids))
    query = f"SELECT time, run, sample FROM samples WHERE time >= ? AND run IN ({', '.join(map(str, ids))}) ORDER BY 1"
    found: dict[str, list[tuple[Sample, Moment]]] = {each: [] for each in workload_ids}
    for ms, run, data in execute(query, (since * 1000,)) if ids else ():
        found[ids[run]].append(sample_codec.decode(ms / 1000, data))
    return found


def runs(reader: StateReader, since: float) -> dict[int, tuple[Workload, float | None]]:
    """Returns each run that had not ended by `since`, and when it did, by its key in order of first sight."""
    query = "SELECT key, CAST(workload AS BLOB), ended FROM runs WHERE ended >= ? OR ended IS NULL"
    found = {}
    for key, text, ended in reader.connection.execute(query, (since,)):
        with contextlib.suppress(ValueError):
            found[key] = WORKLOAD.load(text), ended
    return dict(sorted(found.items()))


def first_sample(reader: StateReader) -> float | None:
    """Returns the time of the oldest sample that is kept."""
    [(ms,)] = reader.connection.execute("SELECT min(time) FROM samples")
    return None if ms is None else float(ms / 1000)


def count_samples(reader: StateReader, since: float) -> int:
    query = "SELECT count(*) FROM samples WHERE time >= ?"
    return int(reader.connection.execute(query, (since * 1000,)).fetchone()[0])


def all_samples(reader: StateReader, since: float) -> Iterator[tuple[int, Sample, Moment]]:
    """Yields the key of each sample's run beside it. No two runs have a card in common."""
    query = "SELECT time, run, sample FROM samples WHERE time >= ? ORDER BY time"
    for ms, run, data in reader.connection.execute(query, (since * 1000,)):
        yield run, *sample_codec.decode(ms / 1000, data, f"{run}/")
