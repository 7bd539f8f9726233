"""A workload that cannot be seen, and a card that has failed."""

from collections.abc import Sequence

from watchdog.model import Kind, Sample, Workload
from watchdog.policy import spell as spells
from watchdog.policy.limits import Limits
from watchdog.policy.spell import Spell
from watchdog.policy.turn import Turn
from watchdog.text import count

# Large images take up to about this long to pull. A boot that takes longer is stuck, and billing.
LONGEST_BOOT = 45 * 60


def unseen_after(workload: Workload, limits: Limits) -> float:
    """How long it may go without a usable sample; 0 is for ever."""
    if workload.stage == "queued" or not limits.unobservable_after:
        return 0
    return max(limits.unobservable_after, LONGEST_BOOT if workload.stage == "booting" else 0)


def follow_unseen(spell: Spell | None, turn: Turn, *, faulty: bool) -> Spell | None:
    if turn.verdict.activity != "unknown":
        # Samples that come singly and far apart time nothing, so it takes two close together to end this.
        if not turn.since_usable.observed:
            return spell
        spells.end(spell, turn, "unseen", "seen")
        return None
    after = unseen_after(turn.workload, turn.limits)
    # A barrier or a fault has an alert of its own.
    if not after or faulty or turn.sample.barrier:
        return spell
    spell = spells.grow(spell, turn, turn.since_seen.observed)
    if spell.seconds < after:
        return spell
    loud = 0 < turn.limits.backstop_after <= spell.seconds
    return spells.speak(spell, turn, Kind.UNOBSERVABLE, "unseen", loud_due=loud, detail=turn.verdict.reason)


def find_fault(sample: Sample, known: Sequence[str]) -> str | None:
    """`known` is the longest list of cards that the workload has shown."""
    for gpu in sample.gpus:
        if gpu.fault:
            return f"GPU {gpu.index}{f' on {gpu.node}' if gpu.node else ''} {gpu.fault}"
    if sample.patchy:
        return None
    if sample.lost:
        return f'nvidia-smi said "{sample.lost}"'
    if len(sample.gpus) < len(known) and (sample.no_devices or (sample.gpus and not sample.problem)):
        missing = sorted(set(known) - {gpu.uuid for gpu in sample.gpus})
        left = count(len(known) - len(sample.gpus), "GPU")
        return f"{left} of {len(known)} left the list of nvidia-smi ({', '.join(missing[:2])})"
    return None


def follow_fault(spell: Spell | None, turn: Turn, fault: str | None) -> Spell | None:
    if fault is None:
        if turn.sample.problem or not turn.sample.gpus:
            return spell
        spells.end(spell, turn, "fault", "mended")
        return None
    if spell is None:
        return spells.grow(None, turn, 0)  # One odd sample is not worth a message.
    spell = spells.grow(spell, turn, turn.since_seen.observed)
    # While the other cards work, a fault is bad news but not yet a bill for nothing.
    loud = turn.verdict.activity != "busy" and 0 < turn.limits.backstop_after <= spell.seconds
    return spells.speak(spell, turn, Kind.FAULT, "fault", loud_due=loud, detail=fault)
