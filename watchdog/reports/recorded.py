"""The daemon's history, as events to replay."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from watchdog.engine import events
from watchdog.frozen import replace
from watchdog.model import Moment, Workload
from watchdog.policy.lifetime import LONGEST_PAUSE
from watchdog.reports.replay import SOURCE, Timed, as_events
from watchdog.store import queries
from watchdog.store.reader import StateReader

# Runs are kept far longer than their samples. Those of the day before can still be the start of a crash loop.
_BEFORE_SAMPLES = 86400


def history(reader: StateReader, since: float) -> Iterator[Timed]:
    if (first := queries.first_sample(reader)) is None:
        return iter(())
    since = max(since, first - _BEFORE_SAMPLES)
    # The recorded phase is the one that was in force, so nothing else may override it.
    runs = {
        key: (replace(w, stated_phase=None), ended) for key, (w, ended) in queries.runs(reader, since).items()
    }
    samples = (
        (runs[key][0], sample, now) for key, sample, now in queries.all_samples(reader, since) if key in runs
    )
    watched_until = (reader.metadata("swept") or {}).get("epoch", 0)
    endings = sorted(_starts_and_ends(list(runs.values()), since, watched_until), key=_time)
    return heapq.merge(endings, as_events(samples), key=_time)


def _starts_and_ends(
    runs: list[tuple[Workload, float | None]], since: float, watched_until: float
) -> Iterator[Timed]:
    """Yields the end of each run and the start of the next, and a tick for when a crash loop of them would lapse."""
    by_lineage = defaultdict(list)
    for run in runs:
        by_lineage[run[0].lineage].append(run)
    for lineage in by_lineage.values():
        for (workload, ended), (successor, _) in zip(lineage, [*lineage[1:], (None, None)], strict=True):
            if not ended or ended < since:
                continue
            yield events.Appeared(SOURCE, workload), Moment(ended, ended)  # It may have had no sample.
            # It restarted if the listing that missed it already had the next run.
            started = successor and successor.started and max(successor.started, ended)
            yield events.Departed(workload.id, started == ended), Moment(ended, ended)
            if successor and started:
                yield events.Appeared(SOURCE, successor), Moment(started, started)
            if (lapsed := ended + LONGEST_PAUSE + 1) <= watched_until:
                yield events.Tick(), Moment(lapsed, lapsed)


def _time(timed: Timed) -> float:
    return timed[1].epoch
