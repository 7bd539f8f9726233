"""A card has failed."""

from collections.abc import Sequence

from watchdog.model import Condition, Outcome, Sample
from watchdog.model.facts import Fault
from watchdog.model.reasons import CardFault, CardLost, CardPlace, CardsMissing, Reason
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.hysteresis import scale
from watchdog.policy.timer import Answer, Cost, DoesNotHold, Holds


def find(sample: Sample, known: Sequence[str]) -> Reason | None:
    """Returns the failure that a sample shows. `known` is the longest list of cards that its workload has shown."""
    for gpu in sample.gpus:
        if gpu.fault:
            return CardFault(CardPlace(gpu.index, gpu.node), gpu.fault)
    if sample.patchy:
        return None
    if sample.lost:
        return CardLost(sample.lost)
    if len(sample.gpus) < len(known) and (sample.no_devices or (sample.gpus and not sample.problem)):
        missing = sorted(set(known) - {gpu.uuid for gpu in sample.gpus})
        return CardsMissing(len(known) - len(sample.gpus), len(known), tuple(missing[:2]))
    return None


def check(evaluation: Evaluation, failure: Reason | None, *, fewer_cards: bool) -> Answer:
    """Says whether a fault lasts, given what `find` made of a sample.

    `fewer_cards` says that the machine has just booted with fewer than it had, perhaps without the broken one.
    """
    timer, sample = evaluation.state.timers.get(Condition.FAULT), evaluation.sample
    step, threshold = evaluation.since_seen.observed, scale(0, sample.interval)
    if failure is None:
        outcome = Outcome.CARDS_CHANGED if fewer_cards else Outcome.CLEARED
        return DoesNotHold(outcome, step) if timer and sample.gpus and not sample.problem else None
    if timer is None:
        return Holds(threshold=threshold)  # One odd sample is not worth a message.
    # While the other cards work, the machine is still of use, so the alert stays quiet.
    overdue = 0 < evaluation.thresholds.backstop_after <= timer.seconds + step
    schedule = evaluation.thresholds.schedule(0, overdue and evaluation.verdict.activity != "busy")
    return Holds(Cost.of(evaluation.workload, step), Fault(failure), schedule, threshold=threshold)
