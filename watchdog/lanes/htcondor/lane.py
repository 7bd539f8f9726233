"""Turns a pool's claimed GPU slots into workloads."""

import re
import time
from collections import Counter
from dataclasses import replace

from watchdog.config.load import endpoint_at
from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.htcondor import ads, startds
from watchdog.lanes.htcondor.ads import Ad
from watchdog.lanes.htcondor.spec import HtcondorTable
from watchdog.model import (
    Access,
    Barrier,
    Cluster,
    Endpoint,
    Listing,
    Placed,
    Share,
    SshOptions,
    WaitingJob,
    Workload,
)
from watchdog.text import clean
from watchdog.transport.pool import Pool
from watchdog.transport.stream import Unreachable

# An ad takes under 1 kB, as only some attributes are asked for.
LISTING_LIMIT = 256 * 1024 * 1024
_IDLE, _RUNNING = 1, 2


class HtcondorLane:
    """The lane for one HTCondor pool, in which each claimed GPU slot is a workload."""

    def __init__(self, table: HtcondorTable, ssh: SshOptions, pool: Pool, prometheus: str | None) -> None:
        self._table = table
        self._pool = pool
        self._prometheus = prometheus
        self.login = endpoint_at(table.login, ssh) if table.login else Endpoint(table.name, None, ssh)
        self._node_ssh = replace(ssh, user=self.login.ssh.user, client="builtin")
        self._defects = startds.DefectDetector()

    async def discover(self) -> Listing:
        machines, queue = startds.by_machine(await self._ask("condor_status")), await self._ask("condor_q")
        jobs = {job.text("GlobalJobId"): job for job in queue}
        if not machines and len({job.text("RemoteHost").rpartition("@")[2] for job in queue} - {""}) > 1:
            raise WatchdogError(
                "the collector knows no machine, though jobs run on several. It may have restarted."
            )
        workloads = {}
        for startd in machines.values():
            users = Counter(device for slot in startd.claimed for device in slot.devices("AssignedGPUs"))
            for slot in startd.claimed:
                shared = any(users[device] > 1 for device in slot.devices("AssignedGPUs"))
                workload = self._workload(
                    slot, jobs.get(slot.text("GlobalJobId"), slot), startd.machine, shared
                )
                workloads[workload.lineage] = workload
        # A machine that has dropped out of the collector may still be running its jobs.
        for job in queue:
            machine = job.text("RemoteHost").partition("@")[2]
            if (
                job.number("JobStatus") == _RUNNING
                and job.devices("AssignedGPUs")
                and machine
                and machine not in machines
            ):
                workload = self._workload(job, job, machine, False)
                workloads[workload.lineage] = workload
        waiting = (
            WaitingJob(_name(job), job.text("Owner"), gpus, job.number("EnteredCurrentStatus"), per_node=gpus)
            for job in queue
            if job.number("JobStatus") == _IDLE and (gpus := job.number("RequestGPUs"))
        )
        nodes, defects = (
            tuple(each.node() for each in machines.values()),
            tuple(self._defects.detect(machines, time.time())),
        )
        return Listing(tuple(workloads.values()), cluster=Cluster(nodes, tuple(waiting), defects))

    async def discover_with_queue(self) -> Listing:
        return await self.discover()

    async def _ask(self, program: str) -> list[Ad]:
        try:
            reply = await self._pool.ask(self.login, "condor", [program], limit=LISTING_LIMIT)
        except Unreachable as error:
            raise Unreachable(str(error), error.barrier or Barrier("gateway", self.login.name)) from None
        text, status = reply.get("out", ""), reply.get("out.exit", "").strip()
        if status == "127":
            raise WatchdogError(f"{program} was not found. Set login to a host that has HTCondor's commands.")
        if status != "0" and text.strip() != "All queues are empty":
            said = (text.strip().splitlines() or ["nothing"])[0][:200]
            raise WatchdogError(
                f'{program} said "{said}" (exit {status or "unknown"}). The pool may be down.'
            )
        return ads.parse(text)

    def _workload(self, slot: Ad, job: Ad, machine: str, shared: bool) -> Workload:
        devices, rate = slot.devices("AssignedGPUs"), self._table.usd_per_gpu_hour
        # A slot can be claimed with no job in it, which is waste of its own kind.
        lineage = f"htcondor:{self._table.name}:{slot.text('GlobalJobId') or slot.text('Name')}"
        started = (
            job.number("JobCurrentStartDate") or slot.number("JobStart") or slot.number("EnteredCurrentState")
        )
        obstacle = None
        if shared or any(device.startswith("MIG-") for device in devices):
            obstacle = "it shares a card with other jobs, so that card's activity is not its own."
        host = slot.text("Machine") or machine.rpartition("@")[2]
        node = Endpoint(host, host, self._node_ssh, via=self.login if self.login.host else None)
        number = slot.text("GlobalJobId").partition("#")[2].partition("#")[0]
        return Workload(
            id=f"{lineage}:{started or 0}",
            lineage=lineage,
            lane="htcondor",
            name=_name(job),
            level="job",
            provider_id=clean(number) or None,
            place=clean(
                f"HTCondor {self._table.name}, {f'job {number}' if number else 'claimed with no job'} on {machine}",
                120,
            ),
            owner=clean(job.text("Owner") or slot.text("RemoteUser").partition("@")[0]) or None,
            labels={"cluster": self._table.name},
            gpu_count=len(devices),
            usd_per_hour=None if rate is None else rate * len(devices),
            started=started,
            idle_ok=idle_ok(job.text("JobBatchName")),
            placement=(Placed(machine, len(devices)),),
            access=Access(
                shares=()
                if obstacle or not re.fullmatch(r"\w[\w.-]*", host)
                else (Share(node, devices=devices, job=number or "0"),),
                obstacle=obstacle,
                barrier=Barrier("shared") if obstacle else None,
                phase_log=self._table.phase_log,
                prometheus=None if obstacle else self._prometheus,
            ),
        )


def _name(job: Ad) -> str:
    return clean(
        job.text("JobBatchName")
        or job.text("GlobalJobId").partition("#")[2].partition("#")[0]
        or job.text("Name")
    )
