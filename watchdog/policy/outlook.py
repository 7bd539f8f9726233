"""What the policy will do next if nothing changes, or why it will do nothing."""

from typing import NamedTuple

from watchdog.model import Kind, Workload
from watchdog.policy.episode import Episode, Told, tiers_ahead
from watchdog.policy.limits import Limits
from watchdog.policy.phase import UNKNOWN
from watchdog.policy.sight import unseen_after
from watchdog.policy.spell import Spell, reminder_wait
from watchdog.policy.standing import Standing
from watchdog.policy.state import State

_IDLE_TIERS = (Kind.ADVISORY, Kind.ESCALATION, Kind.REMINDER)


class Coming(NamedTuple):
    kind: Kind
    loud: bool
    seconds: float
    """Of further observed time."""


def outlook(
    state: State, workload: Workload, limits: Limits, lingering: Standing | None = None
) -> Coming | str:
    """The next alert, or the reason that there will be none."""
    own = _of_samples(state, workload, limits)
    if lingering is None or limits.ignore:
        return own
    after = lingering.condition.after
    linger = _of_spell(lingering.spell, Kind.RUN_LINGERING, after, after, limits)
    if isinstance(own, str) or own.kind in _IDLE_TIERS:  # Lingering replaces those.
        return linger
    return own if isinstance(linger, str) or own.seconds < linger.seconds else linger


def _of_samples(state: State, workload: Workload, limits: Limits) -> Coming | str:
    if limits.ignore:
        return f"{limits.origins.get('ignore')} has ignore = true."
    if workload.gpu_count == 0:
        return f"{state.reason}."
    if state.barrier:
        return "what hides it is reported once, for all the workloads that it hides."
    if state.status == "fault" and state.fault:
        return _of_spell(
            state.fault, Kind.FAULT, 0, limits.backstop_after if state.idle_gpus is None else 0, limits
        )
    if state.loop and state.loop.active:
        return _of_episode(state.loop.total, Told(), state, workload, limits)
    if state.idle_gpus is None:
        if not (after := unseen_after(workload, limits)):
            return "it is queued." if workload.stage == "queued" else "unobservable_after is 0."
        return _of_spell(state.unseen or Spell(0), Kind.UNOBSERVABLE, after, limits.backstop_after, limits)
    if state.episode:
        return _of_episode(state.episode, state.told, state, workload, limits)
    return _of_waste(state, workload, limits)


def _of_episode(
    episode: Episode, told: Told, state: State, workload: Workload, limits: Limits
) -> Coming | str:
    if tiers := tiers_ahead(episode, told, workload, state.phase.name, limits):
        first = min(reversed(tiers), key=lambda tier: tier.at)
        return Coming(first.kind, first.kind is not Kind.ADVISORY, max(0, first.at - episode.seconds))
    if episode.escalated and not limits.remind_after:
        return "it has escalated, and remind_after is 0."
    spent = (state.phase.name or UNKNOWN) in (*told.advised, *told.escalated)
    if limits.once_per_phase and spent and not episode.escalated:
        return "once_per_phase is on, and this phase has had its alerts."
    return f"no loud tier applies (backstop_after is 0: {limits.origins.get('backstop_after')})."


def _of_waste(state: State, workload: Workload, limits: Limits) -> Coming | str:
    def loud_at(spell: Spell, cards: int) -> float:
        left = limits.loud_gpu_hours * 3600 - spell.gpu_seconds
        return limits.loud_gpu_hours and spell.seconds + max(left / max(cards, 1), 1e-9)

    if hang := state.hang:
        dropped = state.peak_watts >= 2 * hang.high
        loud = limits.hang_after if dropped else loud_at(hang.spell, workload.gpu_count or 1)
        return _of_spell(hang.spell, Kind.HANG, limits.hang_after, loud, limits)
    if width := state.width:
        longest, cards = max(seconds or 0 for seconds in width.seconds), state.idle_gpus or 1
        spell = width.spell or Spell(0, longest, gpu_seconds=longest * cards)
        return _of_spell(spell, Kind.WIDTH, limits.partial_after, loud_at(spell, cards), limits)
    return "it is working."


def _of_spell(spell: Spell, kind: Kind, quiet_at: float, loud_at: float, limits: Limits) -> Coming | str:
    rings = bool(loud_at and limits.may_ring)
    if not spell.told:
        return Coming(kind, rings and loud_at <= quiet_at, max(0, quiet_at - spell.seconds))
    if not spell.loud:
        return (
            Coming(kind, True, max(0, loud_at - spell.seconds))
            if rings
            else "it has had its quiet alert, and no loud tier applies."
        )
    if not limits.remind_after:
        return "it has had its loud alert, and remind_after is 0."
    return Coming(
        kind,
        True,
        max(0, spell.last_loud + reminder_wait(limits.remind_after, spell.reminders) - spell.seconds),
    )
