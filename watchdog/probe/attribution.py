"""Picks a workload's own cards out of the readings of the machines that it runs on."""

from collections.abc import Sequence

from watchdog.model import Gpu, Sample, Share
from watchdog.probe.reading import Reading

Cards = tuple[Gpu, ...]


class _NotOurs(Exception):
    """Nothing in a reading can safely be put down to this workload."""


def sample_of(parts: Sequence[tuple[Share, Reading]], phase: str | None, interval: float) -> Sample:
    gpus: list[Gpu] = []
    others: list[Gpu] = []
    problems = []
    for share, reading in parts:
        try:
            first, second = _cards(share, reading)
        except _NotOurs as error:
            first, second, problem = (), (), str(error) or None
        else:
            complete = share.indexes is not None and len(first) == len(second) == len(share.indexes)
            problem = None if complete else reading.table.problem
        gpus += first
        others += second
        if problem:
            problems.append(f"{share.endpoint.name}: {problem}" if share.job else problem)
    return Sample(
        gpus=tuple(gpus),
        problem=problems[0] if problems else None,
        or_gpus=None if others == gpus else tuple(others),
        logged_phase=phase,
        boot=parts[0][1].boot,
        interval=interval,
    )


def _cards(share: Share, reading: Reading) -> tuple[Cards, Cards]:
    """The cards of a share, by each of the two things that its numbers can mean."""
    rows, wanted = reading.table.gpus, share.indexes
    if wanted is None or not rows:
        return rows, rows
    if reading.job and reading.job != share.job:
        raise _NotOurs(f"SSH logins land in job {reading.job}, and may see only its GPUs.")
    # Inside a job's device cgroup, nvidia-smi lists that job's cards alone, numbered from 0.
    if reading.job and len(rows) <= len(wanted) and not reading.table.problem:
        return rows, rows
    if any(gpu.mig for gpu in rows):
        raise _NotOurs("the node has MIG slices, whose activity cannot be put down to one job.")
    if not reading.minors or any(gpu.bus not in reading.minors for gpu in rows):
        by_index = tuple(gpu for gpu in rows if gpu.index in wanted)
        return by_index, by_index
    # The kernel's list has every card, even when nvidia-smi shows and renumbers only some.
    position = {bus: number for number, bus in enumerate(sorted(reading.minors))}
    by_pci = tuple(gpu for gpu in rows if position[gpu.bus or ""] in wanted)
    by_minor = tuple(gpu for gpu in rows if reading.minors[gpu.bus or ""] in wanted)
    return by_minor if share.order == "minor" else by_pci, by_pci if share.order == "pci" else by_minor
