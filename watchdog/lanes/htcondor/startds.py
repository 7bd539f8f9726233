"""What the slots of one machine say together: its GPUs, who holds them, and whether it is well."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from watchdog.lanes.htcondor.ads import Ad
from watchdog.model import Node, NodeDefect
from watchdog.model.facts import DoubleBound, NodeRestarting, NodeVanished

# One restart is an administrator's doing. This many within this long is a crash loop.
RESTARTS = 2
RESTART_SECONDS = 2 * 3600


@dataclass(frozen=True)
class Startd:
    """One startd, the HTCondor daemon that runs jobs on a machine, with the ads of its slots."""

    machine: str
    """Its own name, which is its machine's unless several run there."""
    started: int
    slots: tuple[Ad, ...]

    @property
    def claimed(self) -> list[Ad]:
        """The claimed GPU slots. A partitionable slot lists its children's GPUs as well, and is left out."""
        held = (
            slot
            for slot in self.slots
            if slot.text("State") in ("Claimed", "Preempting") and slot.devices("AssignedGPUs")
        )
        return [slot for slot in held if slot.text("SlotType") != "Partitionable"]

    def advertised(self) -> Counter[str]:
        """Returns how many jobs each device is offered to. Sites repeat an id on purpose, to share it."""
        parents = (
            slot.devices("AssignedGPUs")
            for slot in self.slots
            if slot.text("SlotType") == "Partitionable" and not slot.number("BackfillSlot")
        )
        if listed := self.slots[0].devices("DetectedGPUs") or [
            device for devices in parents for device in devices
        ]:
            return Counter(listed)
        distinct = {device for slot in self.slots for device in slot.devices("AssignedGPUs")}
        return Counter(
            dict.fromkeys(
                distinct, math.ceil((self.slots[0].number("TotalGPUs") or 1) / max(len(distinct), 1))
            )
        )

    def bound(self) -> Counter[str]:
        return Counter(
            device
            for slot in self.claimed
            if not slot.number("BackfillSlot")
            for device in slot.devices("AssignedGPUs")
        )

    def node(self) -> Node:
        closed = any(slot.text("State") == "Drained" or slot.number("Draining") for slot in self.slots)
        closed = closed or all(slot.text("State") == "Owner" for slot in self.slots)
        total = self.slots[0].number("TotalGPUs") or self.advertised().total()
        return Node(self.machine, total, self.bound().total(), not closed)


def by_machine(slots: list[Ad]) -> dict[str, Startd]:
    """Groups slots into the startds that have GPUs, dropping the ads that a dead one leaves for 15 minutes."""
    groups: dict[str, list[Ad]] = defaultdict(list)
    for slot in slots:
        groups[slot.text("Name").partition("@")[2] or slot.text("Machine")].append(slot)
    startds = {}
    for machine, ads in groups.items():
        started = max(ad.number("DaemonStartTime") or 0 for ad in ads)
        startds[machine] = Startd(
            machine, started, tuple(ad for ad in ads if (ad.number("DaemonStartTime") or 0) == started)
        )
    return {machine: startd for machine, startd in startds.items() if machine and startd.node().gpus}


class DefectDetector:
    """Finds startds that keep restarting, vanish with jobs on them, or assign a GPU twice."""

    def __init__(self) -> None:
        self._starts: dict[str, list[int]] = {}
        self._jobs: dict[str, int] = {}
        self._missed: dict[str, int] = {}
        self._seen: dict[str, float] = {}

    def detect(self, startds: dict[str, Startd], now: float) -> Iterator[NodeDefect]:
        for machine, startd in startds.items():
            starts = self._starts.setdefault(machine, [startd.started])
            if startd.started > starts[-1]:
                starts.append(startd.started)
            del starts[: -RESTARTS - 1]
            if len(starts) > RESTARTS and now - starts[-RESTARTS] < RESTART_SECONDS:
                yield NodeDefect(machine, NodeRestarting())
            offered = startd.advertised()
            if over := [(device, n) for device, n in startd.bound().items() if n > max(offered[device], 1)]:
                device, claims = over[0]
                slots = (
                    slot.text("Name") for slot in startd.claimed if device in slot.devices("AssignedGPUs")
                )
                yield NodeDefect(machine, DoubleBound(device, claims, tuple(slots)))
        # A collector that has restarted knows nobody for a while, so it takes two listings.
        missed, self._missed = self._missed, {m: jobs for m, jobs in self._jobs.items() if m not in startds}
        for machine, jobs in missed.items():
            if jobs and machine not in startds:
                yield NodeDefect(machine, NodeVanished(jobs))
        self._jobs = {machine: len(startd.claimed) for machine, startd in startds.items()}
        self._seen = {m: at for m, at in self._seen.items() if now - at < RESTART_SECONDS} | dict.fromkeys(
            startds, now
        )
        self._starts = {machine: starts for machine, starts in self._starts.items() if machine in self._seen}
