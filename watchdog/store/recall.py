"""Reads back what the daemon has stored, through a `Peek`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.model import Kind, Moment, Sample, Workload
from watchdog.policy.limits import Limits
from watchdog.policy.standing import Standing
from watchdog.policy.state import State
from watchdog.policy.turn import Hush
from watchdog.store import sample_codec
from watchdog.store.outbox import MESSAGE, Message
from watchdog.store.peek import Peek
from watchdog.store.records import LIMITS, STANDINGS, STANDINGS_FACT, STATE, WORKLOAD

# A snoozed machine that has been stopped, and a VM that lingers without GPUs, are not in the fleet.
_UNLISTED = """
    SELECT json_extract(workload, '$.lineage') AS its FROM runs
    WHERE json_extract(workload, '$.name') = :name AND its IN (SELECT lineage FROM snoozes)
    UNION SELECT subject FROM outbox
    WHERE json_extract(message, '$.alert.workload.name') = :name AND json_extract(message, '$.alert.topic') = 'linger'
"""


@dataclass(frozen=True)
class Dossier:
    workload: Workload
    """At the price and with the count of GPUs that the daemon judged it by."""
    state: State
    limits: Limits
    lingering: Standing | None


def find(peek: Peek, name: str) -> list[dict[str, Any]]:
    """The public rows of the workloads that have this name or id. A job array's id is that of all its tasks."""
    rows = peek.views()
    found = (
        [row for row in rows if name in (row["name"], row["id"])]
        or [
            row
            for row in rows
            if name in _ids(row["provider_id"] or "") or name.lower() == row["name"].lower()
        ]
        # As lists show one that has namesakes.
        or [row for row in rows if name == f"{row['name']} ({row['provider_id']})"]
    )
    if not found and any(each.condition.subject.name == name for each in _lingering(peek)):
        raise WatchdogError(
            f"{name} has no GPUs, but is still running after its run. `gpu-watchdog triage` says more."
        )
    if not found:
        close = get_close_matches(name, {row["name"] for row in rows}, 3)
        mend = (
            f"Did you mean {' or '.join(close)}?"
            if close
            else "It may have ended; status lists what there is."
        )
        raise WatchdogError(f"no workload is called {name}. {mend}")
    return found


def _ids(provider_id: str) -> tuple[str, ...]:
    part = re.fullmatch(r"([0-9]+)[_+.][0-9]+", provider_id)
    return (provider_id, part[1]) if part else (provider_id,) if provider_id else ()


def lineages(peek: Peek, name: str) -> list[str]:
    """Of all that a snooze of this name can be for."""
    try:
        rows = find(peek, name)
    except WatchdogError:
        if unlisted := [lineage for (lineage,) in peek.connection.execute(_UNLISTED, {"name": name})]:
            return unlisted
        raise
    query = "SELECT lineage FROM workloads WHERE id = ?"
    return [peek.connection.execute(query, (row["id"],)).fetchone()[0] for row in rows]


def hushes(peek: Peek, lineage: str, now: float) -> list[tuple[Hush, str]]:
    """Each with who asked for it."""
    query = "SELECT until, topic, since, who FROM snoozes WHERE lineage = ? AND until > ? ORDER BY topic"
    return [(Hush(*row[:3]), row[3]) for row in peek.connection.execute(query, (lineage, now))]


def dossier(peek: Peek, workload_id: str) -> Dossier:
    query = "SELECT workload, limits, state, view FROM workloads JOIN states USING (id) WHERE id = ?"
    if not (found := peek.connection.execute(query, (workload_id,)).fetchone()):
        raise WatchdogError("that workload has ended.")
    workload, limits, state, view = found
    row = json.loads(view)
    judged = {key: row[key] for key in ("gpu_count", "gpu_type", "usd_per_hour", "price_is_estimate")}
    return Dossier(
        replace(WORKLOAD.validate_json(workload), **judged),
        STATE.validate_json(state),
        LIMITS.validate_json(limits),
        next((each for each in _lingering(peek) if each.condition.subject.id == workload_id), None),
    )


def _lingering(peek: Peek) -> list[Standing]:
    rows = peek.connection.execute("SELECT value FROM facts WHERE name LIKE ?", (STANDINGS_FACT.format("%"),))
    standings = (each for (text,) in rows for each in STANDINGS.validate_json(text).values())
    return [each for each in standings if each.condition.kind is Kind.RUN_LINGERING]


def messages(peek: Peek, lineage: str, most: int) -> list[Message]:
    query = "SELECT message FROM outbox WHERE subject = ? ORDER BY id DESC LIMIT ?"
    return [MESSAGE.validate_json(text) for (text,) in peek.connection.execute(query, (lineage, most))][::-1]


def recent_samples(peek: Peek, workload_id: str, since: float) -> list[tuple[Sample, Moment]]:
    query = "SELECT time, sample FROM samples WHERE time >= ? AND run = (SELECT key FROM runs WHERE id = ?) ORDER BY 1"
    return [
        sample_codec.decode(ms / 1000, data)
        for ms, data in peek.connection.execute(query, (since * 1000, workload_id))
    ]


def runs(peek: Peek) -> dict[int, tuple[Workload, float | None]]:
    """Every workload in the history, and when it ended, by its key."""
    rows = peek.connection.execute("SELECT key, workload, ended FROM runs")
    return {key: (WORKLOAD.validate_json(text), ended) for key, text, ended in rows}


def count_samples(peek: Peek, since: float) -> int:
    return int(
        peek.connection.execute("SELECT count(*) FROM samples WHERE time >= ?", (since * 1000,)).fetchone()[0]
    )


def all_samples(peek: Peek, since: float) -> Iterator[tuple[int, Sample, Moment]]:
    query = "SELECT time, run, sample FROM samples WHERE time >= ? ORDER BY time"
    for ms, run, data in peek.connection.execute(query, (since * 1000,)):
        yield run, *sample_codec.decode(ms / 1000, data)
