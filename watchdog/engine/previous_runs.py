"""What is remembered of machines and jobs between their runs."""

from collections.abc import Collection, Iterable, Mapping

from watchdog.engine.context import Context
from watchdog.engine.records import PreviousRunChanged
from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Outcome, Workload
from watchdog.policy import lifetime
from watchdog.policy.state import PreviousRun, WorkloadState

# A halted machine stays in its provider's list, so this only bounds what is kept of vanished ones.
KEEP_SECONDS = 7 * 86400
# A run that comes back after longer than this has clocks that are too old to build on.
_KEEP_STATE_SECONDS = 86400


class PreviousRuns:
    """The last run of each lineage that has had one."""

    def __init__(self, context: Context, saved: Mapping[str, PreviousRun]) -> None:
        self._context = context
        self._runs = dict(saved)
        # The few that hold a crash loop which is still to be resolved.
        self._announced = {lineage: run for lineage, run in saved.items() if run.subject}
        self.renamed = {key: run for key, run in saved.items() if run.state and run.state.first_source}
        """The few that may come back, and whose ids have an old name of their source."""

    @property
    def announced(self) -> Mapping[str, PreviousRun]:
        """Those whose crash loop is still to be resolved, by lineage."""
        return self._announced

    def of(self, lineage: str) -> PreviousRun | None:
        return self._runs.get(lineage)

    def keep(self, lineage: str, previous: PreviousRun) -> None:
        self._runs[lineage] = previous
        self.renamed.pop(lineage, None)
        if previous.state and previous.state.first_source:
            self.renamed[lineage] = previous
        if previous.subject:
            self._announced[lineage] = previous
        else:
            self._announced.pop(lineage, None)
        self._context.output.append(PreviousRunChanged(lineage, previous))

    def begin(self, workload: Workload, now: Moment) -> WorkloadState:
        """Returns the state in which a new run starts. If it carries a crash loop on, it also takes it over."""
        previous = self.of(workload.lineage)
        state = lifetime.begin(previous, workload, now)
        if previous and previous.subject and state.has_announced(Condition.CRASH_LOOP):
            self.keep(workload.lineage, replace(previous, subject=None))
        elif previous and previous.subject and lifetime.has_lapsed(previous, now):
            self._end_crash_loop(workload.lineage, previous, now)
        if previous and previous.id:  # It is running again, or its successor is.
            self.keep(workload.lineage, replace(self._runs[workload.lineage], id="", state=None))
        return state

    def take_halted(self, lineages: Iterable[str], now: Moment) -> None:
        for lineage in lineages:
            if lineage not in self._runs:
                self.keep(lineage, PreviousRun(now.epoch))
            elif self._runs[lineage].id:
                # It was seen to stop, so what runs next is a new run, even if its provider keeps the start time.
                self.keep(lineage, replace(self._runs[lineage], id="", state=None))

    def end_lapsed_crash_loops(self, now: Moment) -> None:
        """Resolves each announced crash loop that has had no new run for a while, as far as listings can tell."""
        for lineage, previous in list(self._announced.items()):
            if lifetime.has_lapsed(previous, now) and self._would_be_listed(lineage, previous):
                self._end_crash_loop(lineage, previous, now)

    def prune(self, running: Collection[str], now: Moment) -> None:
        halted = (lineage for listing in self._context.listings.values() for lineage in listing.halted)
        kept = {*running, *halted, *self._announced}
        for lineage, previous in list(self._runs.items()):
            if now.epoch - previous.ended > KEEP_SECONDS and lineage not in kept:
                del self._runs[lineage]
                self.renamed.pop(lineage, None)
                self._context.output.append(PreviousRunChanged(lineage, None))
            elif previous.state and now.epoch - previous.ended > _KEEP_STATE_SECONDS:
                self.keep(lineage, replace(previous, state=None))

    def hand_out_all(self) -> None:
        self._context.output += (PreviousRunChanged(*each) for each in self._runs.items())

    def _would_be_listed(self, lineage: str, previous: PreviousRun) -> bool:
        """Whether the latest listings would have shown a new run."""
        if previous.source not in self._context.sources:
            return previous.subject is None or self._context.is_fully_listed(previous.subject.lane)
        listing = self._context.listings.get(previous.source)
        return listing is not None and not listing.hides(previous.scope, lineage)

    def _end_crash_loop(self, lineage: str, previous: PreviousRun, now: Moment) -> None:
        subject, timer = previous.subject, previous.crash_loop_timer
        self.keep(lineage, replace(previous, crash_loop=None, crash_loop_timer=None, subject=None))
        if subject and timer:
            for due in lifetime.resolve({Condition.CRASH_LOOP: timer}, Outcome.ENDED, now):
                self._context.output.append(due.alert(subject, now.epoch))
