"""Builds the configured lanes, and lists one without letting its failure spread."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from functools import partial

import anyio
import structlog

from watchdog.config.load import Config
from watchdog.config.schema import (
    GcpTable,
    HtcondorTable,
    KubernetesTable,
    LaneTable,
    RunpodTable,
    SlurmTable,
)
from watchdog.config.secrets import PROMETHEUS_TOKEN, RUNPOD_KEY
from watchdog.errors import WatchdogError
from watchdog.lanes import ClusterLane, Lane
from watchdog.lanes.gcp.api import Compute
from watchdog.lanes.gcp.bucket import Bucket
from watchdog.lanes.gcp.lane import GcpLane
from watchdog.lanes.gcp.limits import ProjectLimits
from watchdog.lanes.gcp.os_login import OsLogin
from watchdog.lanes.hosts import HostLane
from watchdog.lanes.htcondor.lane import HtcondorLane
from watchdog.lanes.kubernetes.lane import KubernetesLane
from watchdog.lanes.runpod.lane import RunpodLane
from watchdog.lanes.slurm.lane import SlurmLane
from watchdog.model import EVERYTHING, Endpoint, Snapshot, Workload
from watchdog.policy.limits import Limits
from watchdog.probe.prometheus import Prometheus
from watchdog.text import span
from watchdog.transport.channel import Unreachable
from watchdog.transport.http import BearerToken, Credentials, Reader
from watchdog.transport.pool import Pool

log = structlog.get_logger()

# Each request has a limit of its own. This one is for a listing of very many.
LISTING_SECONDS = 10 * 60


@dataclass(frozen=True)
class Project:
    """All that is read of one GCP project."""

    table: GcpTable
    lane: GcpLane
    bucket: Bucket
    limits: ProjectLimits


@dataclass(frozen=True)
class Source:
    """One project, account or cluster, or the listed hosts."""

    lane: str
    name: str
    lister: Lane
    table: LaneTable | None = None
    login: Endpoint | None = None
    """A connection that it needs kept, whether or not anything runs."""
    hosts: Mapping[str, LaneTable] | None = None
    project: Project | None = None
    scrapers: Mapping[str, Prometheus] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.lane}:{self.name}"

    def blind_after(self, workload: Workload | None, base: Limits) -> float:
        table = self.hosts.get(workload.name) if workload and self.hosts else self.table
        return base.blind_after if table is None or table.blind_after is None else table.blind_after

    async def discover(self, *, survey: bool = False) -> Snapshot:
        """Never raises: a failure is a snapshot in which nothing could be seen."""
        try:
            with anyio.move_on_after(LISTING_SECONDS):
                return await (
                    self.lister.survey()
                    if survey and isinstance(self.lister, ClusterLane)
                    else self.lister.discover()
                )
            why = f"the listing took over {span(LISTING_SECONDS)}."
        except WatchdogError as error:
            barrier = error.barrier if isinstance(error, Unreachable) else None
            return Snapshot(unseen={EVERYTHING: str(error)}, barrier=barrier)
        except Exception as error:
            log.exception("listing crashed", lane=self.lane, name=self.name)
            why = f"the listing crashed ({type(error).__name__}); the log has the details."
        return Snapshot(unseen={EVERYTHING: why})


def scrapers_of(sources: Iterable[Source]) -> dict[str, Prometheus]:
    return {key: scraper for source in sources for key, scraper in source.scrapers.items()}


async def open_reader(stack: AsyncExitStack, url: str, credentials: Credentials) -> Reader:
    return await stack.enter_async_context(aclosing(Reader(url, credentials)))


async def open_project(table: GcpTable, config: Config, stack: AsyncExitStack) -> Project:
    # google-auth takes memory that other fleets need not spend.
    from watchdog.transport.google_auth import GoogleCredentials

    google = GoogleCredentials(table.credentials_file)
    compute = Compute(
        await open_reader(stack, table.api_url, google), table.project, metadata=bool(table.run_prefix_key)
    )
    os_login = OsLogin(await open_reader(stack, table.oslogin_url, google), google.email)
    bucket = Bucket(await open_reader(stack, table.storage_url, google), table)
    return Project(
        table, GcpLane(table, config.ssh_for(table), compute, os_login), bucket, ProjectLimits(compute)
    )


Maker = Callable[[], Awaitable[Source]]


async def build(config: Config, pool: Pool, stack: AsyncExitStack) -> list[Source]:
    return [await make() for _, make in makers(config, pool, stack)]


def makers(config: Config, pool: Pool, stack: AsyncExitStack) -> list[tuple[str, Maker]]:
    """A title and a way to build each source. `stack` closes their HTTP clients."""

    scrapers: dict[str, Prometheus] = {}

    async def scraper(table: LaneTable) -> str | None:
        options, key = config.prometheus_for(table), config.prometheus_key(table)
        if options and key and key not in scrapers:
            token = BearerToken(
                PROMETHEUS_TOKEN.read(options.token_file) if options.token_file else None, options.tenant
            )
            scrapers[key] = Prometheus(await open_reader(stack, options.url, token), options.selector or "")
        return key

    async def kubernetes(table: KubernetesTable) -> Reader:
        from watchdog.transport.kubeconfig import connect

        return await anyio.to_thread.run_sync(connect, table)

    async def make(table: LaneTable) -> Source:
        ssh = config.ssh_for(table)
        source = partial(Source, table.lane, table.title, table=table, scrapers=scrapers)
        prometheus = await scraper(table)
        match table:
            case GcpTable():
                project = await open_project(table, config, stack)
                return source(project.lane, project=project)
            case RunpodTable():
                api = await open_reader(
                    stack, table.api_url, BearerToken(RUNPOD_KEY.read(table.api_key_file))
                )
                return source(RunpodLane(table, ssh, api, pool.is_connected, config.settings.discover_every))
            case SlurmTable():
                jobs = SlurmLane(table, ssh, pool, prometheus, config.rules.base.contention_after)
                return source(jobs, login=jobs.login)
            case HtcondorTable():
                slots = HtcondorLane(table, ssh, pool, prometheus)
                return source(slots, login=slots.login)
            case KubernetesTable():
                pods = KubernetesLane(table, partial(kubernetes, table), prometheus)
                return source(await stack.enter_async_context(aclosing(pods)))
        for host in config.settings.host:
            await scraper(host)
        return Source(
            "host",
            "hosts",
            HostLane(config),
            scrapers=scrapers,
            hosts={host.name: host for host in config.settings.host},
        )

    # The listed hosts are one source, however many they are.
    tables = [table for table in config.settings.lanes if table.lane != "host"]
    titled = [(" ".join(dict.fromkeys((table.lane, table.title))), table) for table in tables]
    titled += [("hosts", table) for table in config.settings.host[:1]]
    return [(title, partial(make, table)) for title, table in titled]
