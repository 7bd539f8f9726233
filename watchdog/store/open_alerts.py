"""Reads the open alerts that no running workload's row shows."""

import contextlib
from collections.abc import Iterator

from watchdog.model import Alert, Condition
from watchdog.model.alert import EpisodeKey
from watchdog.store.episodes import read_episodes
from watchdog.store.forms.state import ACTIVE_CONDITION, PREVIOUS_RUN
from watchdog.store.reader import StateReader

_ANNOUNCED = """
    SELECT condition, CAST(record AS BLOB) FROM conditions
    WHERE json_valid(record) AND json_extract(record, '$.timer.announced')
"""
_BETWEEN_RUNS = """
    SELECT lineage, CAST(record AS BLOB) FROM previous_runs
    WHERE json_valid(record) AND json_extract(record, '$.subject') IS NOT NULL
"""


def beyond_the_fleet(reader: StateReader) -> list[Alert]:
    """Returns the latest alert of each: of blind spots, clusters, VMs with no GPUs, and crash loops between runs."""
    return [
        each.latest[1] for each in read_episodes(reader.connection, list(_episodes(reader))).open.values()
    ]


def _episodes(reader: StateReader) -> Iterator[EpisodeKey]:
    for condition, text in reader.connection.execute(_ANNOUNCED):
        with contextlib.suppress(ValueError):
            active = ACTIVE_CONDITION.load(text)
            yield EpisodeKey(active.subject.lineage, Condition(condition), active.timer.since)
    for lineage, text in reader.connection.execute(_BETWEEN_RUNS):
        with contextlib.suppress(ValueError):
            if timer := PREVIOUS_RUN.load(text).crash_loop_timer:
                yield EpisodeKey(lineage, Condition.CRASH_LOOP, timer.since)
