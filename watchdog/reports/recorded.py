"""The daemon's history, as events to replay."""

from collections.abc import Iterator

from watchdog.frozen import replace
from watchdog.model import Moment
from watchdog.reports.replay import Event
from watchdog.store import recall
from watchdog.store.peek import Peek


def history(peek: Peek, since: float) -> Iterator[Event]:
    # The recorded phase is the one that was in force, so nothing else may override it.
    runs = {
        key: (replace(w, stated_phase=None, unlisted_since=None), ended)
        for key, (w, ended) in recall.runs(peek).items()
    }
    endings = sorted(
        ((ended, key) for key, (_, ended) in runs.items() if ended and ended >= since), reverse=True
    )
    starts: dict[str, float] = {}
    for workload, _ in runs.values():
        starts[workload.lineage] = max(starts.get(workload.lineage, 0), workload.started or 0)

    def ended_by(epoch: float) -> Iterator[Event]:
        while endings and endings[-1][0] <= epoch:
            ended, key = endings.pop()
            workload = runs[key][0]
            restarted = (workload.started or 0) < starts[workload.lineage]
            yield workload, "restarted" if restarted else "gone", Moment(ended, ended)

    for key, sample, now in recall.all_samples(peek, since):
        yield from ended_by(now.epoch)
        if key in runs:
            yield runs[key][0], sample, now
    yield from ended_by(float("inf"))
