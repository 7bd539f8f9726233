"""Keeps the cards of a shared host apart, so that nobody's clock is started or stopped by someone else's work.

An idle episode begins while nothing on the host works, and is about the cards that fell idle then. Any other
idle card has its own clock in the partial-idle check. Each of the two checks sees the other's cards as free.
"""

from collections.abc import Collection
from dataclasses import replace

from watchdog.model import Condition
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.verdict import Activity, is_empty


def episode_cards(evaluation: Evaluation) -> tuple[int, ...]:
    """Returns the positions of the cards that the idle check is to judge. One that has been freed is not among them."""
    state = evaluation.state
    held = [position for position, each in enumerate(evaluation.verdict.each) if each != "free"]
    if Condition.IDLE in state.timers:
        return tuple(position for position in held if position in (state.idle.cards or held))
    clocks = dict(enumerate(state.partial_idle.seconds if state.partial_idle else ()))
    return tuple(position for position in held if clocks.get(position) is None)


def for_idle(evaluation: Evaluation, cards: Collection[int]) -> Evaluation:
    """Returns the sample as if only these cards were held."""
    each = tuple(
        activity if position in cards else "free" for position, activity in enumerate(evaluation.verdict.each)
    )
    gpus = [evaluation.sample.gpus[position] for position in cards]
    peak = max((gpu.util or 0 for gpu in gpus if not is_empty(gpu)), default=0)
    activity: Activity = "busy" if "busy" in each else "unknown" if "unknown" in each else "idle"
    return replace(evaluation, verdict=evaluation.verdict._replace(activity=activity, peak=peak, each=each))


def for_partial_idle(evaluation: Evaluation) -> Evaluation:
    """Returns the sample without the cards of the idle episode, and as if others worked beside the rest."""
    state = evaluation.state
    cards = state.idle.cards if Condition.IDLE in state.timers else ()
    each = tuple(
        "free" if position in cards else activity for position, activity in enumerate(evaluation.verdict.each)
    )
    return replace(evaluation, verdict=evaluation.verdict._replace(activity="busy", each=each))
