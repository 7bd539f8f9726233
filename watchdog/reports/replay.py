"""Runs recorded samples through the engine that the daemon uses."""

from collections.abc import Iterable, Iterator

from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.model import Alert, Moment, Sample, Workload
from watchdog.policy.thresholds import Rulebook

Timed = tuple[events.Event, Moment]

SOURCE = "replay"


class Replay:
    """An engine with one config's rules, and the alerts that it has raised."""

    def __init__(self, rules: Rulebook) -> None:
        self._engine = Engine()
        self._engine.handle(events.Configured(rules), Moment(0, 0))
        self.alerts: list[Alert] = []

    def take(self, event: events.Event, now: Moment) -> None:
        for output in self._engine.handle(event, now):
            if isinstance(output, Alert):
                self.alerts.append(output)


def as_events(samples: Iterable[tuple[Workload, Sample, Moment]]) -> Iterator[Timed]:
    """Yields each sample as an event, after one that introduces its workload if that is new or has changed."""
    known: dict[str, Workload] = {}
    for workload, sample, now in samples:
        if known.get(workload.id) is not workload:
            known[workload.id] = workload
            yield events.Appeared(SOURCE, workload), now
        yield events.Sampled({workload.id: sample}), now
