"""Reads from the history what was running, and who was waiting, around one moment."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from watchdog.model import Moment, Sample, Workload
from watchdog.store import sample_codec
from watchdog.store.forms.workloads import WORKLOAD
from watchdog.store.reader import StateReader

# Beside one max() or min(), SQLite takes a bare column from the row that has that value.
_SAMPLED = """
    SELECT run, {}(time), sample FROM samples WHERE time > ? * 1000 AND time <= ? * 1000 GROUP BY run
"""
_COUNTED = "SELECT run, idle / nullif(max(held - unobserved, 0), 0) FROM totals WHERE hour = ?"
_RUN = "SELECT CAST(workload AS BLOB), ended FROM runs WHERE key = ?"
_WAITING = "SELECT owner, gpu_seconds FROM waits WHERE hour = ? AND cluster = ?"
_SAMPLE_SPAN = "SELECT (SELECT min(time) FROM samples) / 1000.0, (SELECT max(time) FROM samples) / 1000.0"


class SampledRun(NamedTuple):
    """A run, with its last sample up to a moment and its first one after that. It has at least one of them."""

    workload: Workload
    ended: float | None
    before: tuple[Sample, Moment] | None
    after: tuple[Sample, Moment] | None


class CountedRun(NamedTuple):
    """A run that has totals for an hour."""

    workload: Workload
    ended: float | None
    idle_share: float | None
    """Of its GPU time that was observed in that hour, if any was."""


def sample_span(reader: StateReader) -> tuple[float, float] | None:
    """Returns the times of the oldest and the newest sample that are kept."""
    oldest, newest = reader.connection.execute(_SAMPLE_SPAN).fetchone()
    return None if oldest is None else (oldest, newest)


def sampled_around(reader: StateReader, at: float, within: float) -> Iterator[SampledRun]:
    before, after = (
        {run: (ms / 1000, data) for run, ms, data in reader.connection.execute(_SAMPLED.format(pick), span)}
        for pick, span in (("max", (at - within, at)), ("min", (at, at + within)))
    )
    for key in sorted({*before, *after}):
        if run := _run(reader, key):
            yield SampledRun(
                *run, *(sample_codec.decode(*by[key]) if key in by else None for by in (before, after))
            )


def counted_in(reader: StateReader, hour: int) -> Iterator[CountedRun]:
    for key, idle_share in reader.connection.execute(_COUNTED, (hour,)):
        if run := _run(reader, key):
            yield CountedRun(*run, idle_share)


def waited_in(reader: StateReader, hour: int, cluster: str) -> dict[str, float]:
    """Returns the GPU-seconds that each owner's jobs waited."""
    return dict(reader.connection.execute(_WAITING, (hour, cluster)))


def _run(reader: StateReader, key: int) -> tuple[Workload, float | None] | None:
    for text, ended in reader.connection.execute(_RUN, (key,)).fetchall():
        with contextlib.suppress(ValueError):
            return WORKLOAD.load(text), ended
    return None
