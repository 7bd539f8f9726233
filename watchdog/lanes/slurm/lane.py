"""Turns a cluster's GPU jobs into workloads, each with its own GPUs alone."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import anyio

from watchdog.config.load import endpoint_at
from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.slurm import hidden
from watchdog.lanes.slurm.client import Client
from watchdog.lanes.slurm.job import Job, ParsedJobs, log_glob
from watchdog.lanes.slurm.notation import GpuAllocation, expand_hosts, parse_gres
from watchdog.lanes.slurm.spec import SlurmTable
from watchdog.lanes.unchanged import Unchanged
from watchdog.model import (
    EVERYTHING,
    Access,
    Barrier,
    Cluster,
    Endpoint,
    Listing,
    Placed,
    Route,
    Share,
    SshOptions,
    Workload,
)
from watchdog.model.workload import Family
from watchdog.text import clean, when
from watchdog.transport.pool import Pool

_QUEUE_SECONDS = 5 * 60
# No workload is in this scope, so the jobs that are visible are still seen to end.
_HIDDEN = "hidden jobs"
_Holder = tuple[Job, list[str], list[GpuAllocation]]
"""A job, its nodes, and what it holds on each."""


class SlurmLane:
    """The lane for one Slurm cluster, in which each job that holds GPUs is a workload."""

    def __init__(
        self, table: SlurmTable, ssh: SshOptions, pool: Pool, prometheus: str | None, contention_after: float
    ) -> None:
        self._prometheus = prometheus
        # The queue is a second call to the controller, so it is made no more often than contention needs.
        self._queue_every = min(contention_after / 3, _QUEUE_SECONDS) or _QUEUE_SECONDS
        self._queue_due = 0.0
        self._cluster: Cluster | None = None
        self._hidden: str | None = None
        self._unchecked: str | None = None
        self._no_queue: str | None = None
        self._unchanged = Unchanged()
        self._table = table
        self.login = endpoint_at(table.login, ssh) if table.login else Endpoint(table.name, None, ssh)
        # The user in `login` holds for the nodes too; its port does not.
        self._node_ssh = replace(ssh, user=self.login.ssh.user, client="builtin")
        self._client = Client(pool, self.login, table.users or ())
        self._addresses: dict[str, str] = {}
        self._placed: set[tuple[str, str]] = set()
        """The id and the host list of each job, as of the last time that the addresses were known."""
        self._is_connected = pool.is_connected

    async def discover_with_queue(self) -> Listing:
        self._queue_due, self._cluster = math.inf, await self._client.queue(with_nodes=True)
        listing = await self.discover()
        # The nodes' figures take in hidden jobs too, so capacity is known without them.
        errors = {scope: why for scope, why in listing.errors.items() if scope != _HIDDEN}
        notes = (self._hidden,) if self._hidden else ()
        return replace(listing, errors=errors, remarks=listing.remarks + notes)

    async def discover(self) -> Listing:
        listing = await self._client.jobs()
        users, queue_is_due = self._table.users or (), anyio.current_time() >= self._queue_due
        # With a list of users, most GPUs are other people's, and it takes a look at all jobs to account for them.
        if "*" in users or queue_is_due or self._hidden:
            await self._look_for_hidden(listing.jobs)
        if queue_is_due:
            await self._read_queue()
        # Tens of thousands of jobs take seconds, which the sweeps cannot wait for.
        holders = await anyio.to_thread.run_sync(_holders, listing, abandon_on_cancel=True)
        await self._learn_addresses(holders)
        endpoint = functools.cache(self._node)
        made = (self._workload(*holder, endpoint) for holder in holders)
        workloads = await anyio.to_thread.run_sync(self._unchanged.reuse, made, abandon_on_cancel=True)
        errors = {self._lineage(key) if key else EVERYTHING: why for key, why in listing.unread.items()}
        return Listing(
            workloads,
            ({_HIDDEN: self._hidden} if self._hidden else {}) | errors,
            cluster=self._cluster,
            remarks=tuple(self._remarks(found=bool(holders))),
        )

    async def _read_queue(self) -> None:
        self._queue_due, self._cluster, self._no_queue = anyio.current_time() + self._queue_every, None, None
        try:
            self._cluster = await self._client.queue(with_nodes=False)
        except WatchdogError as error:  # The jobs can be watched without it.
            self._no_queue = f"waiting jobs cannot be listed, so contention would go unnoticed: {error}"

    def _watches_others(self) -> bool:
        return any(user == "*" or self._client.is_own(user) is False for user in self._table.users or ())

    async def _look_for_hidden(self, jobs: list[Job]) -> None:
        """Notes whether watched jobs may be hidden. If Slurm does not answer, the last finding stands."""
        users, self._unchecked = self._table.users or (), None
        if not self._watches_others() or (
            "*" not in users and any(self._client.is_own(job.user) is False for job in jobs)
        ):
            self._hidden = None
            return
        try:
            self._hidden = await hidden.find(self._client, jobs)
        except WatchdogError as error:
            self._unchecked = f"jobs that PrivateData hides would go unnoticed: {error}"

    def _remarks(self, *, found: bool) -> Iterator[str]:
        users = self._table.users or ()
        if users and "*" not in users and not found and not self._hidden:
            yield f"users = {', '.join(users)} matches no running GPU job."
        if self._table.sample_via == "srun" and self._watches_others():
            yield (
                'sample_via = "srun" cannot sample other users\' jobs, unless the login is root or SlurmUser. '
                'Set sample_via to "ssh" or "prometheus", or remove users.'
            )
        yield from filter(None, (self._unchecked, self._no_queue))

    async def _learn_addresses(self, holders: list[_Holder]) -> None:
        """Reads the nodes' addresses again when a job lands on one, as a cloud node's changes at power-up."""
        if self._table.sample_via != "ssh":
            return
        fresh = {
            node for job, nodes, _ in holders if (job.id, job.nodes) not in self._placed for node in nodes
        }
        if not all(self._is_connected(self._node(node)) for node in fresh):
            try:
                self._addresses = await self._client.addresses()
            except WatchdogError:
                return  # Most nodes answer to their names, so the listing stands. The next one tries again.
        self._placed = {(job.id, job.nodes) for job, _, _ in holders}

    def _lineage(self, job_id: str) -> str:
        return f"slurm:{self._table.name}:{job_id}"

    def _node(self, node: str) -> Endpoint:
        address = self._addresses.get(node, node)
        routes = () if address == node else (Route(node), Route(address))
        return Endpoint(
            node, node, self._node_ssh, via=self.login if self.login.host else None, routes=routes
        )

    def _workload(
        self, job: Job, nodes: list[str], held: list[GpuAllocation], endpoint: Callable[[str], Endpoint]
    ) -> Workload:
        obstacle = next((each.obstacle for each in held if each.obstacle), None)
        if len(held) != len(nodes):
            obstacle = f"Slurm lists GPUs for {len(held)} of its {len(nodes)} nodes."
        if job.configuring:
            obstacle = "its nodes are being set up"
        by_step = self._table.sample_via == "srun"
        if job.suspended and by_step:
            obstacle = "it is suspended, and keeps its GPUs. No step can run in it until it is resumed."
        pairs = () if obstacle else zip(nodes, held, strict=True)
        gpu_count = sum(len(each.indexes) for each in held) or None
        rate = self._table.usd_per_gpu_hour
        array, is_task, _ = clean(job.label).partition("_")
        return Workload(
            id=f"{self._lineage(job.id)}:{int(job.started) if job.started else job.start_text}",
            lineage=self._lineage(job.id),
            lane="slurm",
            name=clean(job.name) or job.label,
            level="job",
            provider_id=clean(job.label),
            place=clean(f"Slurm {self._table.name}, job {job.label} on {job.nodes}", 120)
            + when(job.suspended, ", suspended"),
            stage="booting" if job.configuring else "running",
            owner=sys.intern(clean(job.user)) or None,
            labels=_labels(job.partition, job.account, self._table.name, job.suspended),
            gpu_count=gpu_count,
            gpu_type=next((sys.intern(clean(each.gpu_type).upper()) for each in held if each.gpu_type), None),
            usd_per_hour=rate * gpu_count if rate is not None and gpu_count else None,
            started=job.started,
            deadline=None if job.suspended else job.deadline,  # Its clock stands still.
            family=Family(array, clean(job.name) or array) if is_task else None,
            placement=tuple(
                Placed(node, gpus, kind)
                for node, each in zip(nodes, held, strict=False)
                for kind, gpus in each.kinds
            ),
            idle_ok=idle_ok(job.comment, job.name),
            access=Access(
                shares=tuple(
                    Share(endpoint(node), each.indexes, job.id, self._table.gpu_order, sluid=job.sluid)
                    for node, each in pairs
                    if each.indexes
                ),
                obstacle=obstacle,
                prometheus=None if obstacle else self._prometheus,
                barrier=Barrier("shared") if any(each.shared for each in held) else None,
                launcher=self.login if by_step else None,
                sample_every=self._table.srun_every if by_step else None,
                phase_log=log_glob(job, self._table.phase_log, nodes[0] if nodes else ""),
            ),
        )


def _holders(listing: ParsedJobs) -> list[_Holder]:
    """Returns the jobs that hold GPUs. Those whose notation cannot be read are added to the listing's `unread`."""
    holders, hosts = [], functools.cache(expand_hosts)
    for job in listing.jobs:
        try:
            held = [parse_gres(detail) for detail in job.gres]
            if any(each.indexes or each.obstacle for each in held):
                holders.append((job, hosts(job.nodes), held))
        except WatchdogError as error:
            listing.unread[job.id] = f"job {job.label}: {error}"
    return holders


@functools.lru_cache(4096)
def _labels(partition: str, account: str, cluster: str, suspended: bool) -> dict[str, str]:
    labels = {"partition": partition, "account": account, "cluster": cluster}
    labels["job_state"] = when(suspended, "suspended")
    return {key: clean(value) for key, value in labels.items() if value}
