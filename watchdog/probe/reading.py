"""One probe of one machine."""

import re
from dataclasses import dataclass, field

from watchdog.probe import nvidia_smi
from watchdog.probe.nvidia_smi import Table
from watchdog.transport.shell import Reply

_MINOR = re.compile(r"gpus/([0-9a-fA-F:.]+)/information:Device Minor:\s*([0-9]{1,4})\b")
_JOB_CGROUP = re.compile(r"slurm.*/job_([0-9]+)")


@dataclass(frozen=True)
class Reading:
    table: Table
    boot: str | None = None
    job: str | None = None
    """The job that the login landed in, on nodes that adopt SSH logins into jobs."""
    minors: dict[str, int] = field(default_factory=dict)
    """The device minor number of each card on the machine, by PCI address."""


def failed(problem: str) -> Reading:
    return Reading(Table(problem=problem))


def parse(reply: Reply, fields: tuple[str, ...]) -> Reading:
    if "wedged" in reply:
        return failed("several nvidia-smi processes are stuck in the driver, so no other was started.")
    status = nvidia_smi.number(reply.get("gpus.exit", "").strip())
    in_cgroup = _JOB_CGROUP.search(reply.get("cgroup", ""))
    return Reading(
        nvidia_smi.parse(reply.get("gpus", ""), None if status is None else int(status), fields),
        boot=reply.get("boot", "").strip()[:8] or None,
        job=reply.get("job", "").strip()[:20] or (in_cgroup[1] if in_cgroup else None),
        minors={nvidia_smi.bus_id(bus): int(minor) for bus, minor in _MINOR.findall(reply.get("minors", ""))},
    )
