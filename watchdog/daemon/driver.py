"""Hands each event to the engine with the time, and sees to what comes out: it is saved, logged and routed."""

import contextlib
from collections import Counter
from collections.abc import Sequence

import anyio
import structlog

from watchdog import clock
from watchdog.config.people import People
from watchdog.config.schema import DestinationTable
from watchdog.daemon.counters import Counters
from watchdog.engine import records
from watchdog.engine.engine import Engine
from watchdog.engine.events import Announced, Configured, Event, Silenced, StoreReplaced, Tick
from watchdog.model import Alert, Moment, Outcome
from watchdog.notify import renames
from watchdog.notify.routing import route
from watchdog.policy.state import Tracked, WorkloadState
from watchdog.policy.thresholds import Rulebook
from watchdog.store.schema import StoreError
from watchdog.store.store import Store
from watchdog.wording import reasons

log = structlog.get_logger()

# Matching, storing and logging this many takes some 15 ms.
WORKLOADS_PER_TURN = 50
_ENDINGS = {Outcome.RESTARTED: "restarted", Outcome.TURNED_OFF: "no longer watched"}


class Driver:
    """The daemon's one way to the engine. It outlasts reloads."""

    def __init__(self, engine: Engine, store: Store) -> None:
        self.engine = engine
        self.store = store
        self._rules = Rulebook()
        self._repairs_seen = 0
        self._ended: dict[str, Tracked] = {}
        """The workloads that the latest event ended."""
        self._unsaved: list[str] = []
        """The workloads whose new thresholds are still to be saved."""
        self._destinations: Sequence[DestinationTable] = ()
        self._people: People | None = None
        self.counters = Counters()
        self.unusable_samples: Counter[str] = Counter()
        """For each lane, the samples of running workloads that proved nothing."""

    def configure(
        self, settings: Configured, destinations: Sequence[DestinationTable], people: People | None = None
    ) -> None:
        self._rules, self._destinations, self._people = settings.rules, destinations, people
        renames.follow(destinations, self.store)
        self.take(settings)

    def take(self, event: Event, *, only: str | None = None) -> None:
        """Handles an event without awaiting, so that all it causes is one transaction. `only` names a destination."""
        now = clock.now()
        outputs = self.engine.handle(event, now)
        self._ended = {
            o.tracked.listed.id: o.tracked for o in outputs if isinstance(o, records.WorkloadEnded)
        }
        if isinstance(event, Configured):
            outputs = self._put_off(outputs)
        self._save(outputs, now, only)
        if self._ended:
            self.store.history.flush(self._ended)  # So that `explain` has the whole of their totals at once.
        if isinstance(event, Tick):
            self.store.outbox.end_sweep(self.engine.open_episodes())

    async def save_put_off(self) -> None:
        """Saves the workloads that new settings have touched, as they are by now, a few at a time."""
        while self._unsaved:
            keys, self._unsaved = self._unsaved[:WORKLOADS_PER_TURN], self._unsaved[WORKLOADS_PER_TURN:]
            fleet = filter(None, map(self.engine.workloads.get, keys))
            self._save([records.WorkloadChanged(each) for each in fleet], clock.now())
            await anyio.sleep(0)

    def _put_off(self, outputs: list[records.Output]) -> list[records.Output]:
        """Returns what has to be saved at once. A start applies the settings anew, so a crash loses nothing by this."""
        if len(outputs) <= WORKLOADS_PER_TURN or any(isinstance(each, Alert) for each in outputs):
            return outputs
        self._unsaved = list(self.engine.workloads)
        return [each for each in outputs if not isinstance(each, records.WorkloadChanged)]

    def _save(self, outputs: Sequence[records.Output], now: Moment, only: str | None = None) -> None:
        for output in outputs:
            try:
                if isinstance(output, Alert):
                    self.announce(output, only)
                else:
                    self.store.recorder.record(output, now)
                    self._note(output)
            except Exception:
                log.exception("saving a change crashed", change=type(output).__name__)

    def announce(self, alert: Alert, only: str | None = None) -> None:
        """Stores and logs an alert, for all destinations or for the one that `only` names."""
        tables = [table for table in self._destinations if only in (None, table.title)]
        # An alert has the owner and price that rules gave, so matching it anew could find other rules.
        tracked = self.engine.workloads.get(alert.subject.id) or self._ended.get(alert.subject.id)
        thresholds = tracked.thresholds if tracked else self._rules.thresholds_for(alert.subject)
        route(alert, tables, thresholds.routing, self.store, self._people)

    async def read_silences(self) -> None:
        """Another process can add a snooze at any time, so they are read anew before anything is judged."""
        with contextlib.suppress(StoreError):
            self.take(Silenced(await self.store.snoozes.current(clock.now().epoch)))

    def take_repairs(self) -> bool:
        """If the state file has had to be written again, saves all that is held and says so."""
        repairs = self.store.writes.database.repairs[self._repairs_seen :]
        self._repairs_seen += len(repairs)
        if repairs:
            self.store.save_again()
            self.take(StoreReplaced())
        for facts in repairs:
            self.take(Announced(facts))
        return bool(repairs)

    def _note(self, change: records.Change) -> None:
        match change:
            case records.Judged(each, _, before):
                self.counters.book(change)
                workload = each.judged
                self.unusable_samples[workload.lane] += (
                    workload.stage == "running" and each.state.idle_gpus is None
                )
                _log_sample(workload.name, each.state, before)
            case records.WorkloadChanged(each, is_new):
                self.counters.of(workload := each.judged)
                if is_new:
                    log.info("found", workload=workload.name, lane=workload.lane, gpus=each.listed.gpu_count)
            case records.WorkloadEnded(each, outcome) if outcome is not Outcome.BOOTED:
                log.info(_ENDINGS.get(outcome, "gone"), workload=each.listed.name, lane=each.listed.lane)


def _log_sample(name: str, state: WorkloadState, before: WorkloadState) -> None:
    status = state.steady_status
    if status != before.steady_status or (status == "unknown" and state.reason != before.reason):
        log.info("state changed", workload=name, state=status, reason=reasons.say(state.reason))
    if state.phase is not before.phase and state.phase.name != before.phase.name:
        log.info("phase changed", workload=name, phase=state.phase.name)
