"""Turns a cluster's running GPU jobs into workloads, each with its own GPUs alone."""

import contextlib
from dataclasses import replace

from watchdog.config.load import endpoint_at
from watchdog.config.schema import SlurmTable
from watchdog.errors import WatchdogError
from watchdog.lanes.slurm.client import Client
from watchdog.lanes.slurm.job import Job, log_glob
from watchdog.lanes.slurm.notation import Held, expand_hosts, parse_gres
from watchdog.model import EVERYTHING, Endpoint, Share, Snapshot, SshOptions, Workload
from watchdog.text import clean
from watchdog.transport.pool import Pool


class SlurmLane:
    def __init__(self, table: SlurmTable, ssh: SshOptions, pool: Pool) -> None:
        self._table = table
        self.login = endpoint_at(table.login, ssh) if table.login else Endpoint(table.name, None, ssh)
        # The user in `login` holds for the nodes too; its port does not.
        self._node_ssh = replace(ssh, user=self.login.ssh.user)
        self._client = Client(pool, self.login, table.users or ())
        self._addresses: dict[str, str] = {}

    async def discover(self) -> Snapshot:
        listing = await self._client.jobs()
        unread, holders = dict(listing.unread), []
        for job in listing.jobs:
            try:
                held = [parse_gres(detail) for detail in job.gres]
                if any(each.indexes or each.obstacle for each in held):
                    holders.append((job, expand_hosts(job.nodes), held))
            except WatchdogError as error:
                unread[job.id] = f"job {job.label}: {error}"
        await self._learn_addresses({node for _, nodes, _ in holders for node in nodes})
        return Snapshot(
            tuple(self._workload(*holder) for holder in holders),
            {self._lineage(job_id) if job_id else EVERYTHING: why for job_id, why in unread.items()},
        )

    async def _learn_addresses(self, nodes: set[str]) -> None:
        if nodes - self._addresses.keys():
            self._addresses |= {node: node for node in nodes - self._addresses.keys()}
            # Most nodes answer to their names, so this is not worth failing a listing for.
            with contextlib.suppress(WatchdogError):
                self._addresses |= await self._client.addresses()

    def _lineage(self, job_id: str) -> str:
        return f"slurm:{self._table.name}:{job_id}"

    def _share(self, job: Job, node: str, held: Held) -> Share:
        endpoint = Endpoint(
            node,
            node,
            self._node_ssh,
            via=self.login if self.login.host else None,
            fallbacks=() if self._addresses[node] == node else (self._addresses[node],),
        )
        return Share(endpoint, held.indexes, job.id, self._table.gpu_order)

    def _workload(self, job: Job, nodes: list[str], held: list[Held]) -> Workload:
        obstacle = next((each.obstacle for each in held if each.obstacle), None)
        if len(held) != len(nodes):
            obstacle = f"Slurm lists GPUs for {len(held)} of its {len(nodes)} nodes."
        if job.configuring:
            obstacle = "its nodes are being set up"
        pairs = () if obstacle else zip(nodes, held, strict=True)
        gpu_count = sum(len(each.indexes) for each in held) or None
        rate = self._table.usd_per_gpu_hour
        labels = {"partition": job.partition, "account": job.account, "cluster": self._table.name}
        return Workload(
            id=f"{self._lineage(job.id)}:{int(job.started or 0)}",
            lineage=self._lineage(job.id),
            lane="slurm",
            name=clean(job.name) or job.label,
            place=clean(f"Slurm {self._table.name}, job {job.label} on {job.nodes}", 120),
            stage="booting" if job.configuring else "running",
            owner=clean(job.user) or None,
            labels={key: clean(value) for key, value in labels.items() if value},
            gpu_count=gpu_count,
            gpu_type=next((clean(each.gpu_type).upper() for each in held if each.gpu_type), None),
            usd_per_hour=rate * gpu_count if rate is not None and gpu_count else None,
            started=job.started,
            deadline=job.deadline,
            shares=tuple(self._share(job, node, each) for node, each in pairs if each.indexes),
            obstacle=obstacle,
            phase_log=log_glob(job, self._table.phase_log, nodes[0] if nodes else ""),
        )
