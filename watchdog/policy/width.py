"""Some of a workload's GPUs idle while the others work. Each card has a clock of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from watchdog.frozen import replace
from watchdog.model import Gpu, Kind
from watchdog.policy import spell as spells
from watchdog.policy.episode import STRAY_WINDOW
from watchdog.policy.spell import Spell
from watchdog.policy.turn import Turn
from watchdog.text import when

_MOST_NODES_NAMED = 4


@dataclass(frozen=True)
class Width:
    seconds: tuple[float | None, ...]
    """For each card, how long it has been idle beside working ones; `None` while it works."""
    calm: tuple[int, ...]
    """For each card, the samples since its last busy one."""
    spell: Spell | None = None
    """Begins when a card's clock reaches `partial_after`."""


def name_cards(gpus: Sequence[Gpu]) -> str:
    """`1–3, 6`, or `0–3 on node01; 2 on node02`."""
    names = []
    for node, cards in groupby(gpus, key=lambda gpu: gpu.node):
        indexes = [gpu.index for gpu in cards]
        runs = [
            [index for _, index in run] for _, run in groupby(enumerate(indexes), key=lambda e: e[1] - e[0])
        ]
        spans = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        names.append(f"{spans} on {node}" if node else spans)
    more = len(names) - _MOST_NODES_NAMED
    return "; ".join(names[:_MOST_NODES_NAMED]) + when(more > 0, f"; more on {more} other nodes")


def follow(width: Width | None, turn: Turn, *, hushed: bool) -> Width | None:
    """Takes a busy sample. While all cards are idle, the episode counts and these clocks stand still."""
    each, after = turn.verdict.each, turn.limits.partial_after
    if not after or (width is None and "idle" not in each):
        spells.end(width.spell if width else None, turn, "width", "off")
        return None
    if len(each) < (turn.workload.gpu_count or 1):
        return width
    if width is None or len(width.seconds) != len(each) or (turn.since_usable.stale and not width.spell):
        spells.end(width.spell if width else None, turn, "width", "changed")
        width = Width((None,) * len(each), (0,) * len(each))
    step, clocks, calms = turn.since_usable.observed, [], []
    for activity, seconds, calm in zip(each, width.seconds, width.calm, strict=True):
        if activity == "idle":
            seconds, calm = (
                (0.0, STRAY_WINDOW) if seconds is None else (seconds + step, min(calm + 1, STRAY_WINDOW))
            )
        elif activity == "busy":
            seconds, calm = (seconds + step if seconds is not None and calm >= STRAY_WINDOW else None), 0
        clocks.append(seconds)
        calms.append(calm)
    due = [position for position, seconds in enumerate(clocks) if (seconds or 0) >= after]
    if not due:
        spells.end(width.spell, turn, "width", "working")
        return Width(tuple(clocks), tuple(calms)) if clocks.count(None) < len(clocks) else None
    # A card that has just reached the threshold brings all its idle time with it.
    gpu_seconds = sum((step if (width.seconds[p] or 0) >= after else clocks[p] or 0) for p in due)
    longest = max(clocks[position] or 0 for position in due)
    spell = width.spell or Spell(turn.now.epoch - longest, seconds=longest - step)
    spell = replace(
        spell,
        seconds=spell.seconds + step,
        gpu_seconds=spell.gpu_seconds + gpu_seconds,
        usd=spell.usd + turn.cost(gpu_seconds) / len(each),
    )
    if not hushed and all(each[position] == "idle" for position in due):
        loud = 0 < turn.limits.loud_gpu_hours <= spell.gpu_seconds / 3600
        cards = name_cards([turn.sample.gpus[position] for position in due])
        spell = spells.speak(spell, turn, Kind.WIDTH, "width", loud_due=loud, detail=cards, cards=len(due))
    return Width(tuple(clocks), tuple(calms), spell)
