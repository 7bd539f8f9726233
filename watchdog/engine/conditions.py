"""Keeps the timers of the conditions that are found in listings, or in the daemon itself, and not in samples."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from watchdog.engine.context import Context
from watchdog.engine.records import ConditionChanged
from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Outcome
from watchdog.model.facts import Resolved
from watchdog.policy.detection import ActiveCondition, Detection, Detections
from watchdog.policy.gaps import gap
from watchdog.policy.hysteresis import scale
from watchdog.policy.silences import is_silenced, note_on_it
from watchdog.policy.timer import Cost, DoesNotHold, Holds, Schedule, advance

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
        known = self._active[condition].items()
        return {
            key: each for key, each in known if source in (None, *each.sources) and not each.timer.dormant
        }

    def get(self, condition: Condition, key: str) -> ActiveCondition | None:
        return self._active[condition].get(key)

    def is_announced(self, condition: Condition, key: str) -> bool:
        known = self._active[condition].get(key)
        return known is not None and known.timer.announced and not known.timer.is_clearing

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
        detected = (key for key, answer in found.items() if isinstance(answer, Detection))
        for key in sorted({*self.of(condition, source), *detected}):
            answer = found.get(key, absent)
            if isinstance(answer, Detection):
                self._hold(condition, key, answer, now, interval, source)
            elif answer is not None:
                seconds = gap(self._active[condition][key].last_seen, now, interval).observed
                self._clear(condition, key, answer._replace(seconds=seconds), now)

    def review_listing(
        self,
        condition: Condition,
        found: Detections,
        source: str,
        now: Moment,
        *,
        complete: bool = True,
        gone: Outcome = Outcome.CLEARED,
    ) -> None:
        """Takes a check's answers on one listing. One that is not `complete` shows nothing to have ended.

        What has been announced is `gone` only once a second listing has left it out.
        """
        for key, known in self.of(condition, source).items() if complete else ():
            if key not in found and known.timer.announced and not known.missed:
                found = found | {key: None}
                self._keep(condition, key, replace(known, missed=True))
        absent = DoesNotHold(gone) if complete else None
        self.review(condition, found, now, self._context.discover_every, source, absent)

    def hand_over(self, old: str, new: str) -> None:
        """Carries the conditions of a source on under its new key."""
        for condition, active in self._active.items():
            for key, each in list(active.items()):
                own = key == old or key.startswith(f"{old}/")
                new_key = new + key.removeprefix(old) if own else key
                if old in each.sources and (new_key == key or new_key not in active):
                    sources = tuple(new if source == old else source for source in each.sources)
                    subject = replace(each.subject, id=new_key) if own else each.subject
                    self._keep(condition, key, None)
                    self._keep(condition, new_key, replace(each, sources=sources, subject=subject))

    def drop_orphans(self, undecided: Collection[str], now: Moment) -> None:
        """Resolves the conditions whose sources have all left the config, unless one may only have been renamed."""
        sources = {*self._context.sources, *undecided}
        for condition, active in self._active.items():
            for key, each in list(active.items()):
                if not each.sources or not sources.isdisjoint(each.sources):
                    continue
                if condition is Condition.BLIND_SPOT:
                    self._clear(condition, key, DoesNotHold(Outcome.REMOVED), now)
                else:
                    self._turn_off(condition, key, now)

    def prune(self, now: Moment) -> None:
        for condition, active in self._active.items():
            for key, each in list(active.items()):
                if each.timer.dormant and not (
                    each.timer.hysteresis and each.timer.hysteresis.remembers(now.epoch)
                ):
                    self._keep(condition, key, None)

    def hand_out_all(self) -> None:
        for condition, active in self._active.items():
            self._context.output += (ConditionChanged(condition, *each) for each in active.items())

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
        timer, since_seen = None, 0.0
        if known:
            timer, since_seen = known.timer, gap(known.last_seen, now, interval).observed
            subject = replace(subject, lineage=known.subject.lineage)  # Its source may have been renamed.
            if timer.announced and found.schedule == Schedule():
                self._turn_off(condition, key, now)
                timer = timer.reopened()
        cost = Cost.of(subject, since_seen if found.age is None else found.age)
        if found.spent:
            seconds = cost.seconds + (timer.seconds if timer and found.age is None else 0)
            cost = found.spent._replace(seconds=seconds)
        answer = Holds(
            cost,
            found.facts,
            found.schedule,
            found.age is not None or found.spent is not None,
            severity=found.severity,
            threshold=scale(found.threshold or found.schedule.quiet_after or 0, interval),
        )
        silences = self._context.silences.get(subject.lineage, ())
        timer = timer and note_on_it(timer, silences, condition, found.schedule.loud_usd)
        silenced = found.silenced or is_silenced(silences, condition, timer, now.epoch)
        timer, due = advance(condition, timer, answer, now.epoch, silenced=silenced)
        assert timer
        sources = (source,) if source else found.sources
        active = ActiveCondition(
            subject.as_subject(), found.facts, timer, now, sources, found.scope, found.behind, runs=found.runs
        )
        self._keep(condition, key, active)
        if due:
            self._context.output.append(due.alert(subject, now.epoch))

    def _turn_off(self, condition: Condition, key: str, now: Moment) -> None:
        outcome = None if condition is Condition.UNREADABLE_JOBS else Outcome.TURNED_OFF
        self._clear(condition, key, DoesNotHold(outcome), now)

    def _clear(self, condition: Condition, key: str, answer: DoesNotHold, now: Moment) -> None:
        known = self._active[condition][key]
        timer, due = advance(condition, known.timer, answer, now.epoch)
        self._keep(condition, key, replace(known, timer=timer, last_seen=now) if timer else None)
        if due and isinstance(due.facts, Resolved):
            due = due._replace(facts=replace(due.facts, last=known.facts))
            self._context.output.append(due.alert(known.subject, now.epoch))

    def _keep(self, condition: Condition, key: str, active: ActiveCondition | None) -> None:
        if active:
            self._active[condition][key] = active
        else:
            del self._active[condition][key]
        self._context.output.append(ConditionChanged(condition, key, active))
