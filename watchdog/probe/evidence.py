"""Sums up what a quiet workload is doing, over the machines that it runs on."""

from collections.abc import Iterable, Sequence

from watchdog.model import Evidence, Gpu, Share
from watchdog.probe.counters import Totals, rates
from watchdog.probe.reading import Reading


def gather(parts: Sequence[tuple[Share, Reading]], gpus: Sequence[Gpu]) -> Evidence | None:
    if not gpus or not any(reading.counters or reading.apps for _, reading in parts):
        return _memory_alone(gpus)
    whole = [share.count is None or share.count >= _cards_on(reading) for share, reading in parts]
    totals = [_rates(share, reading, alone) for (share, reading), alone in zip(parts, whole, strict=True)]
    own = {gpu.uuid for gpu in gpus}
    apps = [app for _, reading in parts for app in reading.apps or () if app.uuid in own and app.name]
    return Evidence(
        cores_busy=_sum(each.cpu for each in totals),
        cores=_sum(reading.counters.cores if reading.counters else None for _, reading in parts)
        if all(whole)
        else None,
        sent=_sum(each.sent for each in totals),
        received=_sum(each.received for each in totals),
        disk=_sum(each.disk for each in totals),
        people=max(reading.people or 0 for _, reading in parts) if all(whole) else None,
        gpu_mib=_sum(gpu.mem_mib for gpu in gpus),
        process=max(apps, key=lambda app: app.mib).name if apps else None,
    )


def _memory_alone(gpus: Sequence[Gpu]) -> Evidence | None:
    held = _sum(gpu.mem_mib for gpu in gpus) if gpus else None
    return None if held is None else Evidence(gpu_mib=held)


def _cards_on(reading: Reading) -> float:
    # From inside a job, nvidia-smi shows only that job's cards.
    return len(reading.minors) or (float("inf") if reading.job else len(reading.table.gpus))


def _rates(share: Share, reading: Reading, alone: bool) -> Totals:
    """Returns a job's rates from its cgroup, or else the machine's if the job holds all of its GPUs."""
    machine = rates(reading.earlier, reading.counters, None) if alone else Totals()
    if not share.job:
        return machine
    by_sluid = reading.counters and share.sluid in reading.counters.jobs
    job = rates(reading.earlier, reading.counters, share.sluid if by_sluid else share.job)
    return Totals(*(theirs if ours is None else ours for ours, theirs in zip(job, machine, strict=True)))


def _sum(values: Iterable[float | None]) -> float | None:
    """Returns the sum, or `None` if any part is unknown."""
    known = list(values)
    return None if None in known else round(sum(value or 0 for value in known), 2)
