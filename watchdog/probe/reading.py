"""One probe of one machine."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Barrier
from watchdog.probe import counters, nvidia_smi
from watchdog.probe.counters import Counters
from watchdog.probe.nvidia_smi import Table, number
from watchdog.text import clean
from watchdog.transport.shell import Reply

_MINOR = re.compile(r"gpus/([0-9a-fA-F:.]+)/information:Device Minor:\s*([0-9]{1,4})\b")
_JOB_CGROUP = re.compile(rf"slurm.*{counters.JOB_CGROUP}")


class App(NamedTuple):
    """A process on a GPU. Its id is left out: inside a container it means nothing."""

    uuid: str
    mib: float
    name: str | None


@dataclass(frozen=True)
class Reading:
    """All that one probe learned of one machine, before its GPUs are attributed to workloads."""

    table: Table
    boot: str | None = None
    job: str | None = None
    """The id or the SLUID of the job that the probe ran inside."""
    minors: dict[str, int] = field(default_factory=dict)
    """The device minor number of each card on the machine, by PCI address."""
    barrier: Barrier | None = None
    apps: tuple[App, ...] | None = None
    people: int | None = None
    counters: Counters | None = None
    earlier: Counters | None = None
    """The counters of the probe before."""


def failed(problem: str, barrier: Barrier | None = None) -> Reading:
    return Reading(Table(problem=problem), barrier=barrier)


def parse(
    reply: Reply, fields: tuple[str, ...], earlier: Counters | None = None, *, shared: bool = False
) -> Reading:
    """On a `shared` machine it matters who holds each card, if anyone."""
    if "wedged" in reply:
        return failed("several nvidia-smi processes are stuck in the driver, so no other was started.")
    table = nvidia_smi.parse(reply.get("gpus", ""), _whole(reply.get("gpus.exit")), fields)
    if "engines" in reply:
        table = nvidia_smi.with_engines(table, reply["engines"])
    apps = _apps(reply["apps"]) if "apps" in reply and _whole(reply.get("apps.exit")) == 0 else None
    if apps is not None and (shared or any(gpu.mig for gpu in table.gpus)):
        table = _with_processes(table, apps, _apps(reply.get("users", "")))
    in_cgroup = _JOB_CGROUP.search(reply.get("cgroup", ""))
    return Reading(
        table,
        boot=reply.get("boot", "").strip()[:8] or None,
        job=reply.get("job", "").strip()[:20] or (in_cgroup[1] if in_cgroup else None),
        minors={nvidia_smi.bus_id(bus): int(minor) for bus, minor in _MINOR.findall(reply.get("minors", ""))},
        apps=apps,
        people=_whole(reply.get("people")),
        counters=counters.parse(reply),
        earlier=earlier,
    )


def _with_processes(table: Table, apps: tuple[App, ...], users: tuple[App, ...]) -> Table:
    """`users` is the same processes, each under its user's name. `stat` says UNKNOWN of a user who has none."""
    counts = Counter(app.uuid for app in apps)
    largest_last = sorted(users, key=lambda app: app.mib)
    holders = {app.uuid: app.name for app in largest_last if app.name and app.name != "UNKNOWN"}
    gpus = (replace(gpu, processes=counts[gpu.uuid], user=holders.get(gpu.uuid)) for gpu in table.gpus)
    return replace(table, gpus=tuple(gpus))


def _whole(text: str | None) -> int | None:
    value = number(text.strip()) if text else None
    return None if value is None else int(value)


def _apps(text: str) -> tuple[App, ...]:
    rows = (line.split(",", 2) for line in text.splitlines())
    return tuple(
        App(row[0].strip(), number(row[1].strip()) or 0, _name(row[2])) for row in rows if len(row) == 3
    )


def _name(text: str) -> str | None:
    """Returns a process's program name without its arguments, which can hold secrets."""
    words = text.split()
    return None if not words or words[0].startswith("[") else clean(words[0].rpartition("/")[2], 40) or None
