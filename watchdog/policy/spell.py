"""A stretch of time in which some condition holds: said quietly once, then loudly, then in reminders."""

from dataclasses import dataclass
from typing import Any

from watchdog.frozen import replace
from watchdog.model import Kind
from watchdog.policy.turn import Turn

# Reminders grow rarer, but never rarer than twice a day.
LONGEST_REMINDER_WAIT = 12 * 3600


@dataclass(frozen=True)
class Spell:
    since: float
    seconds: float = 0.0
    usd: float = 0.0
    gpu_seconds: float = 0.0
    told: bool = False
    loud: bool = False
    reminders: int = 0
    last_loud: float = 0.0
    """`seconds` at the latest loud alert."""
    owed: bool = False
    """It has been hushed since it was last said, so it is said again when the hush ends."""


def reminder_wait(remind_after: float, sent: int) -> float:
    # The exponent is capped so that years of reminders cannot overflow it.
    return float(max(remind_after, min(remind_after * 2 ** min(sent, 32), LONGEST_REMINDER_WAIT)))


def grow(spell: Spell | None, turn: Turn, seconds: float) -> Spell:
    """Begins a spell, or adds time to it at the whole workload's price."""
    if spell is None:
        return Spell(turn.now.epoch)
    return replace(
        spell,
        seconds=spell.seconds + seconds,
        usd=spell.usd + turn.cost(seconds),
        gpu_seconds=spell.gpu_seconds + seconds * (turn.workload.gpu_count or 0),
    )


def speak(spell: Spell, turn: Turn, kind: Kind, topic: str, *, loud_due: bool, **more: Any) -> Spell:
    """Sends whatever a spell that has lasted long enough still owes."""
    limits, repeat = turn.limits, spell.loud
    if limits.ignore:
        return spell
    if turn.hushes and turn.is_hushed(topic, spell.since, has_rung=spell.loud):
        return replace(spell, owed=spell.told)
    if spell.loud:
        wait = reminder_wait(limits.remind_after, spell.reminders)
        if not spell.owed and (not wait or spell.seconds < spell.last_loud + wait):
            return spell
        spell = replace(spell, reminders=spell.reminders + 1, last_loud=spell.seconds, owed=False)
    elif loud_due and limits.may_ring:
        spell = replace(spell, told=True, loud=True, last_loud=spell.seconds, owed=False)
    elif spell.told and not spell.owed:
        return spell
    else:
        spell, repeat = replace(spell, told=True, owed=False), spell.told
    _tell(spell, turn, kind, topic, loud=spell.loud, repeat=repeat, **more)
    return spell


def end(spell: Spell | None, turn: Turn, topic: str, cause: str) -> None:
    if spell and spell.told:
        _tell(spell, turn, Kind.RESOLVED, topic, cause=cause)


def _tell(spell: Spell, turn: Turn, kind: Kind, topic: str, **more: Any) -> None:
    turn.tell(kind, topic, spell.since, spell.seconds, spell.usd, gpu_hours=spell.gpu_seconds / 3600, **more)
