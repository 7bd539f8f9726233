"""Keeps the timers of the conditions that are found in listings, or in the daemon itself, and not in samples."""

from collections import defaultdict
from collections.abc import Mapping

from watchdog.engine.context import Context
from watchdog.engine.records import ConditionChanged
from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Outcome
from watchdog.model.facts import Resolved
from watchdog.policy.detection import ActiveCondition, Detection, Detections
from watchdog.policy.gaps import gap
from watchdog.policy.silences import is_silenced
from watchdog.policy.timer import Cost, DoesNotHold, Holds, advance

_CLEARED = DoesNotHold(Outcome.CLEARED)


class Conditions:
    """The active conditions, each under the id that its check gave it."""

    def __init__(self, context: Context, saved: Mapping[tuple[Condition, str], ActiveCondition]) -> None:
        self._context = context
        self._active: dict[Condition, dict[str, ActiveCondition]] = defaultdict(dict)
        for (condition, key), active in saved.items():
            self._active[condition][key] = active

    def of(self, condition: Condition, source: str | None = None) -> dict[str, ActiveCondition]:
        """Returns those of one condition, in all sources or in one."""
        return {key: each for key, each in self._active[condition].items() if source in (None, *each.sources)}

    def is_announced(self, condition: Condition, key: str) -> bool:
        return key in self._active[condition] and self._active[condition][key].timer.announced

    def review(
        self,
        condition: Condition,
        found: Detections,
        now: Moment,
        interval: float,
        source: str | None = None,
        absent: DoesNotHold | None = _CLEARED,
    ) -> None:
        """Takes a check's answers, for all sources or for one. `absent` is its answer for those it left out."""
        for key in sorted({*self.of(condition, source), *found}):
            answer = found.get(key, absent)
            if isinstance(answer, Detection):
                self._hold(condition, key, answer, now, interval, source)
            elif answer is not None:
                self._clear(condition, key, answer, now)

    def review_listing(
        self, condition: Condition, found: Detections, source: str, now: Moment, *, complete: bool = True
    ) -> None:
        """Takes a check's answers on one listing. One that is not `complete` shows nothing to have ended."""
        self.review(
            condition, found, now, self._context.discover_every, source, _CLEARED if complete else None
        )

    def drop_orphans(self, now: Moment) -> None:
        """Resolves the conditions whose sources have all left the config."""
        for condition, active in self._active.items():
            outcome = None if condition is Condition.UNREADABLE_JOBS else Outcome.TURNED_OFF
            for key, each in list(active.items()):
                if each.sources and self._context.sources.keys().isdisjoint(each.sources):
                    self._clear(condition, key, DoesNotHold(outcome), now)

    def _hold(
        self,
        condition: Condition,
        key: str,
        found: Detection,
        now: Moment,
        interval: float,
        source: str | None,
    ) -> None:
        known, subject = self._active[condition].get(key), found.subject
        timer, since_seen = (
            (known.timer, gap(known.last_seen, now, interval).observed) if known else (None, 0)
        )
        cost = Cost.of(subject, since_seen if found.age is None else found.age)
        answer = Holds(cost, found.facts, found.schedule, found.age is not None, severity=found.severity)
        silenced = is_silenced(self._context.silences.get(subject.lineage, ()), condition, timer, now.epoch)
        timer, due = advance(condition, timer, answer, now.epoch, silenced=silenced)
        assert timer
        sources = (source,) if source else found.sources
        self._keep(
            condition,
            key,
            ActiveCondition(subject.as_subject(), found.facts, timer, now, sources, found.scope),
        )
        if due:
            self._context.output.append(due.alert(subject, now.epoch))

    def _clear(self, condition: Condition, key: str, answer: DoesNotHold, now: Moment) -> None:
        if known := self._active[condition].get(key):
            timer, due = advance(condition, known.timer, answer, now.epoch)
            self._keep(condition, key, replace(known, timer=timer) if timer else None)
            if due and isinstance(due.facts, Resolved):
                due = due._replace(facts=replace(due.facts, last=known.facts))
                self._context.output.append(due.alert(known.subject, now.epoch))

    def _keep(self, condition: Condition, key: str, active: ActiveCondition | None) -> None:
        if active:
            self._active[condition][key] = active
        else:
            del self._active[condition][key]
        self._context.output.append(ConditionChanged(condition, key, active))
