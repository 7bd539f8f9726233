"""GPUs that read 100% and do nothing, as in a collective that waits for a rank that will never come."""

from dataclasses import dataclass

from watchdog.frozen import replace
from watchdog.model import Gpu, Kind
from watchdog.policy import spell as spells
from watchdog.policy.episode import STRAY_WINDOW
from watchdog.policy.limits import Limits
from watchdog.policy.spell import Spell
from watchdog.policy.turn import Turn
from watchdog.policy.verdict import Verdict

SPINNING_UTIL = 95
# A kernel that never ends leaves no gap, so some card of a hang reads this. At 99% a kernel has ended, and that
# can be all that tells a hang from a model that fits in the card's cache.
STUCK_UTIL = 99.5
# Hung A100s, H100s and H200s have been seen at 14% to 23% of their limit. Small models draw as little.
SPINNING_POWER = 0.30
SPINNING_MEMORY_TRAFFIC = 1
# Power readings are good to 5 W either way.
FLAT_WATTS = 10
FLAT_SHARE = 0.03


@dataclass(frozen=True)
class Hang:
    spell: Spell
    low: float
    high: float
    """The range of the spinning cards' mean power."""
    calm: int = STRAY_WINDOW
    """The samples since one that did not look hung. As in an idle episode, one such is a stray."""


def _is_spinning(gpu: Gpu) -> bool:
    return (
        (gpu.util or 0) >= SPINNING_UTIL
        and gpu.mem_util is not None
        and gpu.mem_util <= SPINNING_MEMORY_TRAFFIC
        and not gpu.encoders
        and 0 < (gpu.power_w or 0) < SPINNING_POWER * (gpu.power_limit_w or 0)
    )


def spinning(gpus: tuple[Gpu, ...], verdict: Verdict, held: int | None, limits: Limits) -> list[Gpu]:
    """The cards that spin, if all the others are idle and hangs are looked for."""
    if not limits.hang_after or verdict.peak < STUCK_UTIL:
        return []
    if "unknown" in verdict.each or len(verdict.each) < (held or 1):
        return []
    busy = [gpu for gpu, activity in zip(gpus, verdict.each, strict=True) if activity == "busy"]
    return busy if all(map(_is_spinning, busy)) else []


def describe(cards: list[Gpu], held: int) -> str:
    watts = sum(gpu.power_w or 0 for gpu in cards) / len(cards)
    power = f"{watts:.0f} W of {cards[0].power_limit_w:.0f} W"
    which = f"{len(cards)} of {held} at" if held > 1 else "GPU at"
    return f"{which} 100% but only {power}, with no memory traffic"


def follow(hang: Hang | None, turn: Turn, cards: list[Gpu], peak_watts: float) -> Hang | None:
    """Takes a usable sample. `peak_watts` is the most that a card of this workload has drawn."""
    limits = turn.limits
    if not cards:
        if hang and limits.hang_after and hang.calm >= STRAY_WINDOW:
            return replace(hang, calm=0)
        spells.end(
            hang.spell if hang else None, turn, "hang", turn.verdict.activity if limits.hang_after else "off"
        )
        return None
    watts = sum(gpu.power_w or 0 for gpu in cards) / len(cards)
    low, high = (min(hang.low, watts), max(hang.high, watts)) if hang else (watts, watts)
    flat = high - low <= max(FLAT_WATTS, FLAT_SHARE * (cards[0].power_limit_w or 0))
    if hang is None or (not hang.spell.told and (not flat or turn.since_usable.stale)):
        return Hang(Spell(turn.now.epoch), watts, watts)
    spell = spells.grow(hang.spell, turn, turn.since_usable.observed)
    if spell.seconds >= limits.hang_after:
        dropped = peak_watts >= 2 * watts
        loud = dropped or 0 < limits.loud_gpu_hours <= spell.gpu_seconds / 3600
        detail = describe(cards, len(turn.sample.gpus)) + (
            f"; it drew {peak_watts:.0f} W before"
            if dropped
            else "; a tiny model in a CUDA graph can read so too"
        )
        spell = spells.speak(spell, turn, Kind.HANG, "hang", loud_due=loud, detail=detail)
    return Hang(spell, low, high, min(hang.calm + 1, STRAY_WINDOW))
