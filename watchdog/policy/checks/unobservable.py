"""A workload gives no usable sample, so nobody knows whether it works."""

from watchdog.model import Condition, Outcome, Workload
from watchdog.model.facts import Unobservable
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.hysteresis import scale
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import Answer, Cost, DoesNotHold, Holds

# Large images take up to about this long to pull. A boot that takes longer is stuck, and billing.
LONGEST_BOOT = 45 * 60


def allowance(workload: Workload, thresholds: Thresholds) -> float:
    """Returns how long a workload may go without a usable sample; 0 is for ever."""
    if workload.stage == "queued" or not thresholds.unobservable_after:
        return 0
    return max(thresholds.unobservable_after, LONGEST_BOOT if workload.stage == "booting" else 0)


def check(evaluation: Evaluation, *, faulty: bool) -> Answer:
    """Says whether a workload is unobservable at a sample. `faulty` says that it shows a failed card."""
    timer = evaluation.state.timers.get(Condition.UNOBSERVABLE)
    if evaluation.verdict.activity != "unknown":
        # No time is observed between samples that are far apart, so only two close together end this.
        seen = timer and evaluation.since_usable.observed
        return DoesNotHold(Outcome.CLEARED, evaluation.since_seen.observed) if seen else None
    after = allowance(evaluation.workload, evaluation.thresholds)
    # A barrier, a fault and a crash loop each have an alert of their own.
    if not after or faulty or evaluation.sample.barrier or evaluation.state.in_crash_loop:
        return None
    cost = Cost.of(evaluation.workload, evaluation.since_seen.observed)
    loud = timer is not None and 0 < evaluation.thresholds.backstop_after <= timer.seconds + cost.seconds
    facts = Unobservable(evaluation.verdict.reason, booting=evaluation.workload.stage == "booting")
    return Holds(
        cost,
        facts,
        evaluation.thresholds.schedule(after, loud),
        threshold=scale(after, evaluation.sample.interval),
    )
