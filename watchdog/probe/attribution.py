"""Picks a workload's own cards out of the readings of the machines that it runs on."""

from collections.abc import Sequence

from watchdog.frozen import replace
from watchdog.model import Barrier, Gpu, Sample, Share
from watchdog.probe.evidence import gather
from watchdog.probe.reading import Reading, failed
from watchdog.text import when

Cards = tuple[Gpu, ...]


class _Unattributable(Exception):
    """No GPU in a reading can safely be attributed to the workload."""

    def __init__(self, problem: str, barrier: Barrier) -> None:
        self.problem, self.barrier = problem, barrier


def sample_of(parts: Sequence[tuple[Share, Reading]], phase: str | None, interval: float) -> Sample:
    gpus: Cards = ()
    others: Cards = ()
    problems: list[tuple[str, Reading]] = []
    for share, reading in parts:
        try:
            first, second = _cards(share, reading)
        except _Unattributable as error:
            first, second, reading = (), (), failed(error.problem, error.barrier)
        complete = len(first) == len(second) == share.count
        if reading.table.problem and not complete:
            problems.append((when(share.job, f"{share.endpoint.name}: ") + reading.table.problem, reading))
        if len(parts) > 1:
            first, second = (
                tuple(replace(gpu, node=share.endpoint.name) for gpu in cards) for cards in (first, second)
            )
        gpus, others = gpus + first, others + second
    problem, cause = problems[0] if problems else (None, None)
    return Sample(
        gpus=gpus,
        problem=problem,
        or_gpus=None if others is gpus or others == gpus else others,
        logged_phase=phase,
        boot=parts[0][1].boot,
        interval=interval,
        barrier=cause.barrier if cause else None,
        no_devices=bool(problems) and all(each.table.no_devices for _, each in problems),
        lost=next((each.table.lost for _, each in problems if each.table.lost), None),
        evidence=gather(parts, gpus),
    )


def _named(devices: tuple[str, ...], rows: Cards) -> Cards:
    """Returns the cards that the device names identify.

    A UUID prefix must fit one card alone. CUDA numbers cards as nvidia-smi does only if all are alike.
    """
    alike = len({gpu.name for gpu in rows}) == 1
    fitting = (
        [gpu for gpu in rows if gpu.uuid.startswith(d) or (alike and d == f"CUDA{gpu.index}")]
        for d in devices
    )
    return tuple(cards[0] for cards in fitting if len(cards) == 1)


def _cards(share: Share, reading: Reading) -> tuple[Cards, Cards]:
    """Returns a share's cards twice, because its indexes can be in PCI order or be device minor numbers."""
    rows, wanted = reading.table.gpus, share.indexes
    if share.devices:
        named = _named(share.devices, rows)
        return named, named
    if wanted is None:
        return rows, rows
    if reading.job and reading.job not in (share.job, share.sluid):
        raise _Unattributable(
            f"SSH logins land in job {reading.job}, and may see only its GPUs.", Barrier("adopted")
        )
    if not rows:
        return rows, rows
    # Even from inside a job, nvidia-smi shows a slice's whole card.
    if any(gpu.mig for gpu in rows):
        raise _Unattributable(
            "the node has MIG slices, whose activity cannot be put down to one job.", Barrier("shared")
        )
    # Inside a job's device cgroup, nvidia-smi lists that job's cards alone, numbered from 0.
    if reading.job and len(rows) <= len(wanted) and not reading.table.problem:
        return rows, rows
    if not reading.minors or any(gpu.bus not in reading.minors for gpu in rows):
        by_index = tuple(gpu for gpu in rows if gpu.index in wanted)
        return by_index, by_index
    # The kernel's list has every card, even when nvidia-smi shows and renumbers only some.
    position = {bus: number for number, bus in enumerate(sorted(reading.minors))}
    by_pci = tuple(gpu for gpu in rows if position[gpu.bus or ""] in wanted)
    by_minor = tuple(gpu for gpu in rows if reading.minors[gpu.bus or ""] in wanted)
    return by_minor if share.order == "minor" else by_pci, by_pci if share.order == "pci" else by_minor
