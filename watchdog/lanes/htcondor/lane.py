"""Turns a pool's claimed GPU slots into workloads."""

import re
import time
from collections import Counter, defaultdict
from dataclasses import replace

from anyio import to_thread

from watchdog.config.load import endpoint_at
from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.htcondor import ads, queue, startds
from watchdog.lanes.htcondor.ads import Ad
from watchdog.lanes.htcondor.claims import Claim, Claims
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
_IDLE = 1


class HtcondorLane:
    """The lane for one HTCondor pool, in which each job on claimed GPU slots is a workload."""

    def __init__(self, table: HtcondorTable, ssh: SshOptions, pool: Pool, prometheus: str | None) -> None:
        self._table = table
        self._pool = pool
        self._prometheus = prometheus
        self.login = endpoint_at(table.login, ssh) if table.login else Endpoint(table.name, None, ssh)
        self._node_ssh = replace(ssh, user=self.login.ssh.user, client="builtin")
        self._defects = startds.DefectDetector()
        self._claims = Claims()

    async def discover(self) -> Listing:
        listing, gap = await self._list()
        # No workload has this lineage. Jobs are found by their slots, so they are still seen to start and end.
        return replace(listing, errors={f"htcondor:{self._table.name}:queue": gap}) if gap else listing

    async def discover_with_queue(self) -> Listing:
        listing, gap = await self._list()
        return replace(listing, remarks=(gap,)) if gap else listing

    async def _list(self) -> tuple[Listing, str | None]:
        """Returns a listing, and what its queue lacks."""
        # A queue of 100,000 jobs takes seconds, which the sweeps cannot wait for.
        slots = await to_thread.run_sync(ads.checked, "condor_status", *await self._ask("condor_status"))
        try:
            jobs = await to_thread.run_sync(queue.parse, *await self._ask("condor_q"))
        except WatchdogError as error:
            jobs = queue.Queue(gap=f"condor_q failed: {str(error).rstrip('.')}.")
        return await to_thread.run_sync(self._listing, slots, jobs)

    def _listing(self, slots: list[Ad], jobs: queue.Queue) -> tuple[Listing, str | None]:
        machines = startds.by_machine(slots)
        if not machines and jobs.gap:
            raise WatchdogError(f"the collector knows no GPU machine, and {jobs.gap}")
        if not machines and len({job.text("RemoteHost").rpartition("@")[2] for job in jobs.jobs} - {""}) > 1:
            raise WatchdogError(
                "the collector knows no machine, though jobs run on several. It may have restarted."
            )
        waiting = (
            WaitingJob(_name(job), job.text("Owner"), gpus, job.number("EnteredCurrentStatus"), per_node=gpus)
            for job in jobs.jobs
            if job.number("JobStatus") == _IDLE and (gpus := job.number("RequestGPUs"))
        )
        cluster = Cluster(
            tuple(each.node() for each in machines.values()),
            tuple(waiting),
            tuple(self._defects.detect(machines, time.time())),
        )
        workloads = tuple(
            self._workload(*each) for each in self._claims.update(machines, jobs, time.time()).items()
        )
        gap = jobs.gap and f"{jobs.gap} Claimed slots are still watched, but waiting jobs are missing."
        return Listing(workloads, cluster=cluster), gap

    async def _ask(self, program: str) -> tuple[str, str]:
        """Returns a command's output and its exit status."""
        try:
            reply = await self._pool.ask(self.login, "condor", [program], limit=LISTING_LIMIT)
        except Unreachable as error:
            raise Unreachable(str(error), error.barrier or Barrier("gateway", self.login.name)) from None
        return reply.get("out", ""), reply.get("out.exit", "").strip()

    def _workload(self, key: str, claim: Claim) -> Workload:
        job, first, rate = claim.job, claim.slots[0].ad, self._table.usd_per_gpu_hour
        by_host: dict[str, tuple[str, ...]] = defaultdict(tuple)
        placed: Counter[str] = Counter()
        for machine, ad, _ in claim.slots:
            by_host[ad.text("Machine") or machine.rpartition("@")[2]] += ad.devices("AssignedGPUs")
            placed[machine] += len(ad.devices("AssignedGPUs"))
        obstacle = None
        if any(slot.shared or "MIG-" in slot.ad.text("AssignedGPUs") for slot in claim.slots):
            obstacle = "it shares a card with other jobs, so that card's activity is not its own."
        lineage = f"htcondor:{self._table.name}:{key}"
        number = first.text("GlobalJobId").partition("#")[2].partition("#")[0]
        # A slot can be claimed with no job in it, which is waste of its own kind.
        what = f"job {number}" if number else "claimed with no job"
        via = self.login if self.login.host else None
        return Workload(
            id=f"{lineage}:{claim.started or 0}",
            lineage=lineage,
            lane="htcondor",
            name=_name(job),
            level="job",
            provider_id=clean(number) or None,
            place=clean(f"HTCondor {self._table.name}, {what} on {', '.join(placed)}", 120),
            owner=clean(job.text("Owner") or first.text("RemoteUser").partition("@")[0]) or None,
            labels={"cluster": self._table.name},
            gpu_count=placed.total(),
            usd_per_hour=None if rate is None else rate * placed.total(),
            started=claim.started,
            idle_ok=idle_ok(job.text("JobBatchName")),
            placement=tuple(Placed(machine, gpus) for machine, gpus in placed.items()),
            access=Access(
                shares=tuple(
                    Share(Endpoint(host, host, self._node_ssh, via=via), devices=devices, job=number or "0")
                    for host, devices in by_host.items()
                    if not obstacle and re.fullmatch(r"\w[\w.-]*", host)
                ),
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
