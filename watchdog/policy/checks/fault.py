"""A card has failed."""

from collections.abc import Sequence

from watchdog.model import Condition, Outcome, Sample
from watchdog.model.facts import Fault
from watchdog.model.reasons import CardFault, CardLost, CardPlace, CardsMissing, Reason
from watchdog.policy.evaluation import Evaluation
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


def check(evaluation: Evaluation, failure: Reason | None) -> Answer:
    """Says whether a fault lasts, given what `find` made of a sample."""
    timer = evaluation.state.timers.get(Condition.FAULT)
    if failure is None:
        return (
            DoesNotHold(Outcome.CLEARED)
            if timer and evaluation.sample.gpus and not evaluation.sample.problem
            else None
        )
    if timer is None:
        return Holds()  # One odd sample is not worth a message.
    cost = Cost.of(evaluation.workload, evaluation.since_seen.observed)
    # While the other cards work, the machine is still of use, so the alert stays quiet.
    overdue = 0 < evaluation.thresholds.backstop_after <= timer.seconds + cost.seconds
    return Holds(
        cost,
        Fault(failure),
        evaluation.thresholds.schedule(0, overdue and evaluation.verdict.activity != "busy"),
    )
