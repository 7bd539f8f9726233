"""The daemon's history, as events to replay."""

import heapq
from collections.abc import Iterator

from watchdog.engine import events
from watchdog.frozen import replace
from watchdog.model import Moment, Workload
from watchdog.policy.lifetime import LONGEST_PAUSE
from watchdog.reports.replay import Timed, as_events
from watchdog.store import queries
from watchdog.store.reader import StateReader


def history(reader: StateReader, since: float) -> Iterator[Timed]:
    # The recorded phase is the one that was in force, so nothing else may override it.
    runs = {key: (replace(w, stated_phase=None), ended) for key, (w, ended) in queries.runs(reader).items()}
    samples = (
        (runs[key][0], sample, now) for key, sample, now in queries.all_samples(reader, since) if key in runs
    )
    watched_until = (reader.metadata("swept") or {}).get("epoch", 0)
    endings = sorted(_endings(list(runs.values()), since, watched_until), key=_time)
    return heapq.merge(endings, as_events(samples), key=_time)


def _endings(
    runs: list[tuple[Workload, float | None]], since: float, watched_until: float
) -> Iterator[Timed]:
    """Yields the end of each run, and a tick at the time when a crash loop that it was part of would lapse."""
    successors: dict[str, Workload] = {}
    for workload, ended in reversed(runs):
        successor, successors[workload.lineage] = successors.get(workload.lineage), workload
        if ended and ended >= since:
            # It restarted if the listing that missed it already had the next run.
            restarted = successor is not None and (successor.started or 0) <= ended
            yield events.Departed(workload.id, restarted), Moment(ended, ended)
            if (lapsed := ended + LONGEST_PAUSE + 1) <= watched_until:
                yield events.Tick(), Moment(lapsed, lapsed)


def _time(timed: Timed) -> float:
    return timed[1].epoch
