"""Reads back one run that has ended, and the alerts that concern a run. The history is never loaded whole."""

import contextlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from watchdog.model import Moment, Sample, Workload
from watchdog.policy.checks.unused_runs import WINDOW
from watchdog.store import queries, sample_codec
from watchdog.store.forms.workloads import WORKLOAD
from watchdog.store.queries import Sent
from watchdog.store.reader import StateReader

# As `queries.find` knows a running one: by its id, its name in any case, its provider's id or its array's.
_CALLED = """
    :name IN (id, provider_id, name || ' (' || provider_id || ')') OR lower(name) = lower(:name)
    OR (:name NOT GLOB '*[^0-9]*' AND provider_id GLOB :name || '[_+.][0-9]*')
"""
_ENDED = f"""
    SELECT key, CAST(workload AS BLOB), ended FROM (
        SELECT *, json_extract(workload, '$.name') AS name, json_extract(workload, '$.provider_id') AS provider_id
        FROM runs WHERE ended IS NOT NULL AND workload LIKE :piece AND json_valid(workload)
    ) WHERE :name = '' OR {_CALLED} ORDER BY ended DESC, key DESC LIMIT :most
"""
_TOTALS = """
    SELECT total(held) / 3600, total(idle) / 3600, total(low_use) / 3600, total(unobserved) / 3600, total(wasted_usd)
    FROM totals WHERE hour BETWEEN ? AND ? AND run = ?
"""
# A crash loop's alerts are about all its runs.
_OF_RUN = """
    lineage = :lineage AND json_valid(alert) AND (
        json_extract(alert, '$.subject.id') = :id
        OR (raised >= :ended AND json_extract(alert, '$.since') < :ended - 1)
    )
"""
# Those of its family of unused runs, and of the detached run that it was the VM of.
_RELATED = f"""
    raised BETWEEN min(:started, :ended - {WINDOW}) AND :ended + {WINDOW} AND json_valid(alert)
    AND lineage != :lineage AND json_extract(alert, '$.subject.lane') = :lane
    AND CASE json_extract(alert, '$.subject.type')
        WHEN 'family' THEN json_extract(alert, '$.subject.name') = :family
            AND json_extract(alert, '$.subject.owner') IS :owner AND raised >= :ended - {WINDOW}
        WHEN 'detached-run' THEN json_extract(alert, '$.subject.name') = :name AND raised >= :started
    END
"""
_NAMING = """
    json_valid(alert) AND (
        :name IN ('', json_extract(alert, '$.subject.id'))
        OR lower(json_extract(alert, '$.subject.name')) = lower(:name)
    )
"""


class EndedRun(NamedTuple):
    """A workload as it was last seen."""

    key: int
    workload: Workload
    ended: float
    """When the watchdog let go of it, which is up to a few listings after it stopped."""


class Totals(NamedTuple):
    """What a run came to while it was watched."""

    gpu_hours: float
    idle_gpu_hours: float
    low_use_gpu_hours: float
    unobserved_gpu_hours: float
    wasted_usd: float


def ended_runs(reader: StateReader, name: str, most: int) -> list[EndedRun]:
    """Returns the runs of a name or id that ended last, the latest first. The empty name is that of all."""
    # Looking for a piece of the name, as JSON leaves it, is far quicker than parsing each record.
    piece = max(re.split(r"[^A-Za-z0-9:.-]", name), key=len)
    return _runs(reader.connection.execute(_ENDED, {"name": name, "piece": f"%{piece}%", "most": most}))


def ended_run(reader: StateReader, workload_id: str) -> EndedRun | None:
    query = "SELECT key, CAST(workload AS BLOB), ended FROM runs WHERE id = ? AND ended IS NOT NULL"
    return next(iter(_runs(reader.connection.execute(query, (workload_id,)))), None)


def _runs(rows: Iterable[tuple[int, bytes, float]]) -> list[EndedRun]:
    found = []
    for key, text, ended in rows:
        with contextlib.suppress(ValueError):
            found.append(EndedRun(key, WORKLOAD.load(text), ended))
    return found


def totals(reader: StateReader, run: EndedRun) -> Totals:
    # A provider's clock can be ahead of ours.
    hours = (run.workload.started or 0) // 3600 - 24, run.ended // 3600
    return Totals(*reader.connection.execute(_TOTALS, (*hours, run.key)).fetchone())


def last_samples(reader: StateReader, run: EndedRun, seconds: float) -> list[tuple[Sample, Moment]]:
    """Returns those of its last `seconds`, as far as they are still kept."""
    start = max(run.ended - seconds, (run.workload.started or 0) - 3600)
    query = "SELECT time, sample FROM samples WHERE time BETWEEN ? AND ? AND run = ? ORDER BY time"
    rows = reader.connection.execute(query, (start * 1000, run.ended * 1000 + 1, run.key))
    return [sample_codec.decode(ms / 1000, data) for ms, data in rows]


def alerts_of(
    reader: StateReader, workload: Workload, ended: float, most: int, *, running: bool
) -> list[Sent]:
    """Returns the latest alerts that concern a run, oldest first. One that is running has its earlier runs' too."""
    values = {
        "id": workload.id,
        "lineage": workload.lineage,
        "lane": workload.lane,
        "name": workload.name,
        "family": workload.family.name if workload.family else workload.name,
        "owner": workload.owner,
        "started": workload.started or ended,
        "ended": ended,
    }
    own = "lineage = :lineage" if running else _OF_RUN
    return queries.alerts_where(reader, f"({own}) OR ({_RELATED})", values, most)


def alerts_naming(reader: StateReader, name: str, most: int) -> list[Sent]:
    """Returns the latest alerts about anything of a name, such as a node or a cluster."""
    return queries.alerts_where(reader, _NAMING, {"name": name}, most)
