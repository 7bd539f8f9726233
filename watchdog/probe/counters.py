"""Turns the kernel's counters into what a workload is doing: CPU, network and disk."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from watchdog.probe.nvidia_smi import number
from watchdog.transport.shell import Reply

# The name of a Slurm job's cgroup has the job's id or, from 26.05 on, is its SLUID.
JOB_CGROUP = r"(?:/job_|(?<=slurmstepd\.scope)/(?=s[0-9A-Z]))([0-9]+|s[0-9A-Z]+)"
# /proc/stat counts in hundredths of a second, and /proc/diskstats in sectors, on every Linux.
_TICKS = 100
_SECTOR = 512
_JOB = re.compile(rf"{JOB_CGROUP}/")
_FIGURE = re.compile(r"(?<![\w.:-])[0-9]{1,20}\b")
_IO_BYTES = re.compile(r"[rw]bytes=([0-9]{1,20})")


class Totals(NamedTuple):
    """CPU seconds and bytes of network and disk traffic: either running totals, or their rates."""

    cpu: float | None = None
    sent: float | None = None
    received: float | None = None
    disk: float | None = None


@dataclass(frozen=True)
class Counters:
    """The kernel's CPU, network and disk counters at one moment, for a machine and for each job on it."""

    uptime: float
    cores: float | None
    machine: Totals
    """The whole machine's totals, or the container's when the login is inside one."""
    jobs: dict[str, Totals] = field(default_factory=dict)


def parse(reply: Reply) -> Counters | None:
    uptime = number(reply.get("uptime", "").strip())
    if uptime is None:
        return None
    sums: dict[tuple[str, str], float] = {}
    for line in reply.get("counters", "").splitlines():
        path, _, text = line.partition(":")
        job = _JOB.search(path)
        for name, value in _figures(path.rpartition("/")[2], text).items():
            key = job[1] if job else "", name
            sums[key] = sums.get(key, 0) + value
    # In a container, /proc/stat and /proc/diskstats are those of the whole host.
    contained = "container" in reply or ("", "quota") in sums
    cores = [value for value in (number(reply.get("cores", "").strip()), sums.get(("", "quota"))) if value]
    machine = Totals(
        sums.get(("", "cpu" if contained else "host cpu")),
        sums.get(("", "sent")),
        sums.get(("", "received")),
        sums.get(("", "disk" if contained else "host disk")),
    )
    jobs = {job: Totals(cpu=sums.get((job, "cpu")), disk=sums.get((job, "disk"))) for job, _ in sums if job}
    return Counters(uptime, min(cores, default=None), machine, jobs)


def rates(before: Counters | None, after: Counters | None, job: str | None) -> Totals:
    """Returns the rates of one job, or of the machine. A counter that went down was reset, and gives none."""
    if not before or not after or after.uptime <= before.uptime:
        return Totals()
    old, new = (each.jobs.get(job, Totals()) if job else each.machine for each in (before, after))
    seconds = after.uptime - before.uptime
    return Totals(
        *(
            None if a is None or b is None or b < a else (b - a) / seconds
            for a, b in zip(old, new, strict=True)
        )
    )


def _figures(file: str, text: str) -> dict[str, float]:
    figures = [int(figure) for figure in _FIGURE.findall(text.rpartition(":")[2] if file == "dev" else text)]
    match file, figures:
        case "stat", [user, nice, system, _, _, irq, soft, *_]:
            return {"host cpu": (user + nice + system + irq + soft) / _TICKS}
        case "dev", [received, _, _, _, _, _, _, _, sent, *_]:
            return {"received": received, "sent": sent}
        case "diskstats", [_, _, _, _, read, _, _, _, written, *_]:
            return {"host disk": (read + written) * _SECTOR}
        case "cpu.stat", [microseconds]:
            return {"cpu": microseconds / 1e6}
        case "cpuacct.usage", [nanoseconds]:
            return {"cpu": nanoseconds / 1e9}
        case "io.stat", _:
            return {"disk": sum(map(int, _IO_BYTES.findall(text)))}
        case "cpu.max", [*quota, period] if period:
            return {"quota": quota[0] / period if quota else 0}
        case "cpu.cfs_quota_us", [quota_us]:
            return {"quota": quota_us / 100_000}
    return {}
