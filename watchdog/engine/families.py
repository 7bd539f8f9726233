"""Counts the runs that end without having used their GPUs, by family."""

import math

from watchdog.engine.conditions import Conditions
from watchdog.engine.context import Context
from watchdog.engine.records import WorkloadEnded
from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Outcome
from watchdog.policy.checks import unused_runs
from watchdog.policy.detection import ActiveCondition, Detection, Detections
from watchdog.policy.timer import Cost, DoesNotHold, Timer


class Families:
    """Each family with such a run in the last hours is one of the `Conditions`."""

    def __init__(self, context: Context, conditions: Conditions) -> None:
        self._context = context
        self._conditions = conditions
        self._next_lapse = -math.inf

    def take_endings(self, now: Moment) -> None:
        """Takes the runs that the present event has ended. Those of one family make one alert."""
        found: dict[str, Detection] = {}
        for ended in [each for each in self._context.output if isinstance(each, WorkloadEnded)]:
            each = ended.tracked
            workload = each.seen
            if ended.outcome not in (Outcome.ENDED, Outcome.RESTARTED) or not unused_runs.is_on(
                each.thresholds
            ):
                continue
            if self._context.is_snoozed(workload.lineage) or not (
                run := unused_runs.unused(workload, each.state, now)
            ):
                continue
            key = unused_runs.family_of(each.source, workload)
            known = self._conditions.get(Condition.UNUSED_RUNS, key)
            if key in found:
                known = _with(found[key], known, now)
            detection = unused_runs.check(key, workload, each.thresholds, run, known)
            found[key] = replace(detection, sources=(each.source,))
        if found:
            self._review(dict(found), now)
            self._next_lapse = min(self._next_lapse, now.epoch + unused_runs.WINDOW)

    def end_lapsed(self, now: Moment) -> None:
        """Ends the families that have had no such run for the whole window."""
        if now.epoch < self._next_lapse:
            return
        known = self._conditions.of(Condition.UNUSED_RUNS)
        lapses = {key: each.last_seen.epoch + unused_runs.WINDOW for key, each in known.items()}
        self._review({key: DoesNotHold(Outcome.LAPSED) for key, at in lapses.items() if at <= now.epoch}, now)
        self._next_lapse = min((at for at in lapses.values() if at > now.epoch), default=math.inf)

    def configure(self, now: Moment) -> None:
        """Ends those that the new rules no longer ask for."""
        rules, known = self._context.rules, self._conditions.of(Condition.UNUSED_RUNS)
        off = (
            key for key, each in known.items() if not unused_runs.is_on(rules.thresholds_for(each.subject))
        )
        self._review(dict.fromkeys(off, DoesNotHold(Outcome.TURNED_OFF)), now)

    def _review(self, found: Detections, now: Moment) -> None:
        self._conditions.review(Condition.UNUSED_RUNS, found, now, self._context.discover_every, absent=None)


def _with(found: Detection, known: ActiveCondition | None, now: Moment) -> ActiveCondition:
    """Returns a family as it stands after a run that has not been reviewed yet."""
    seconds, gpu_seconds, usd = found.spent or Cost()
    timer = Timer(now.epoch, seconds, gpu_seconds, usd, announced=bool(known and known.timer.announced))
    return ActiveCondition(found.subject, found.facts, timer, now, runs=found.runs)
