"""Joins slots and jobs into claims, and keeps them steady while a schedd or a machine is out of sight."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from watchdog.lanes.htcondor.ads import Ad
from watchdog.lanes.htcondor.queue import Queue
from watchdog.lanes.htcondor.startds import Startd

_RUNNING = 2
# A job gives up on a schedd that it has not heard from for this long, unless its JobLeaseDuration says otherwise.
_LEASE_SECONDS = 40 * 60


class Slot(NamedTuple):
    """A claimed slot. Where the collector has lost its machine, the job's ad may stand in for its own."""

    machine: str
    ad: Ad
    shared: bool = False
    """Another slot has one of its cards too."""


@dataclass(frozen=True)
class Claim:
    """One job with all its GPU slots, of which a parallel job has several; or a slot that is claimed with no job."""

    slots: tuple[Slot, ...]
    job: Ad
    """The job's ad, or a slot's if no schedd has shown the job."""
    started: int | None
    seen: float
    """When a schedd or the collector last showed it."""


class Claims:
    """The claims of a pool, from one listing to the next."""

    def __init__(self) -> None:
        self._last: dict[str, Claim] = {}

    def update(self, machines: Mapping[str, Startd], queue: Queue, now: float) -> dict[str, Claim]:
        """Returns the claims, by the job's global id or the slot's name."""
        jobs = {job.text("GlobalJobId"): job for job in queue.jobs}
        slots: dict[str, list[Slot]] = defaultdict(list)
        for startd in machines.values():
            users = Counter(device for ad in startd.claimed for device in ad.devices("AssignedGPUs"))
            for ad in startd.claimed:
                shared = any(users[device] > 1 for device in ad.devices("AssignedGPUs"))
                slots[ad.text("GlobalJobId") or ad.text("Name")].append(Slot(startd.machine, ad, shared))
        shown = {*slots, *jobs}
        # A machine that has dropped out of the collector may still be running its jobs.
        for key, last in self._last.items():
            lost = [slot for slot in last.slots if slot.machine not in machines]
            unseen = queue.may_lack(key) and now - last.seen < _LEASE_SECONDS
            if lost and (_is_same_run(jobs[key], last) if key in jobs else unseen):
                slots[key] += lost
        for key, job in jobs.items():
            machine = job.text("RemoteHost").partition("@")[2]
            running = job.number("JobStatus") == _RUNNING and job.devices("AssignedGPUs")
            if (
                running
                and machine
                and machine not in machines
                and all(s.machine != machine for s in slots[key])
            ):
                slots[key].append(Slot(machine, job))
        self._last = {
            key: self._claim(key, own, jobs.get(key), now if key in shown else self._last[key].seen)
            for key, own in slots.items()
        }
        return self._last

    def _claim(self, key: str, slots: list[Slot], job: Ad | None, seen: float) -> Claim:
        ordered, last = (
            tuple(sorted(slots, key=lambda s: (s.machine, s.ad.text("Name")))),
            self._last.get(key),
        )
        # The schedd's start time is not quite the slot's. A run keeps the first that was seen, as that is in its id.
        if last and _start(ordered) and _start(ordered) == _start(last.slots):
            return Claim(ordered, job or last.job, last.started, seen)
        started = (job.number("JobCurrentStartDate") if job else None) or _start(ordered)
        return Claim(ordered, job or ordered[0].ad, started, seen)


def _start(slots: tuple[Slot, ...]) -> int | None:
    starts = (slot.ad.number("JobStart") or slot.ad.number("EnteredCurrentState") for slot in slots)
    return min(filter(None, starts), default=None)


def _is_same_run(job: Ad, last: Claim) -> bool:
    before = last.job.number("JobCurrentStartDate")
    return job.number("JobStatus") == _RUNNING and before in (None, job.number("JobCurrentStartDate"))
