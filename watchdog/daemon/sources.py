"""Builds the configured lanes, and lists one without letting its failure spread."""

from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass

import anyio
import structlog

from watchdog.config.load import Config
from watchdog.config.schema import LaneTable
from watchdog.config.secrets import RUNPOD_KEY
from watchdog.errors import WatchdogError
from watchdog.lanes import Lane
from watchdog.lanes.hosts import HostLane
from watchdog.lanes.runpod.lane import RunpodLane
from watchdog.lanes.slurm.lane import SlurmLane
from watchdog.model import EVERYTHING, Endpoint, Snapshot
from watchdog.text import span
from watchdog.transport.http import BearerToken, Credentials, Reader
from watchdog.transport.pool import Pool

log = structlog.get_logger()

# Each request has a limit of its own. This one is for a listing of very many.
LISTING_SECONDS = 10 * 60


@dataclass(frozen=True)
class Source:
    """One project, account or cluster, or the listed hosts."""

    lane: str
    name: str
    lister: Lane
    table: LaneTable | None = None
    login: Endpoint | None = None
    """A connection that it needs kept, whether or not anything runs."""

    @property
    def key(self) -> str:
        return f"{self.lane}:{self.name}"

    async def discover(self) -> Snapshot:
        """Never raises: a failure is a snapshot in which nothing could be seen."""
        try:
            with anyio.move_on_after(LISTING_SECONDS):
                return await self.lister.discover()
            why = f"the listing took over {span(LISTING_SECONDS)}."
        except WatchdogError as error:
            why = str(error)
        except Exception as error:
            log.exception("listing crashed", lane=self.lane, name=self.name)
            why = f"the listing crashed ({type(error).__name__}); the log has the details."
        return Snapshot(unseen={EVERYTHING: why})


async def build(config: Config, pool: Pool, stack: AsyncExitStack) -> list[Source]:
    """`stack` closes their HTTP clients."""

    async def reader(url: str, credentials: Credentials) -> Reader:
        return await stack.enter_async_context(aclosing(Reader(url, credentials)))

    settings, sources = config.settings, []
    for project in settings.gcp:
        # google-auth takes 10 MB that other fleets need not spend.
        from watchdog.lanes.gcp.lane import GcpLane
        from watchdog.transport.google_auth import GoogleCredentials

        compute = await reader(project.api_url, GoogleCredentials(project.credentials_file))
        sources.append(
            Source("gcp", project.title, GcpLane(project, config.ssh_for(project), compute), project)
        )
    for account in settings.runpod:
        api = await reader(account.api_url, BearerToken(RUNPOD_KEY.read(account.api_key_file)))
        pods = RunpodLane(account, config.ssh_for(account), api, pool.is_connected)
        sources.append(Source("runpod", account.title, pods, account))
    for cluster in settings.slurm:
        jobs = SlurmLane(cluster, config.ssh_for(cluster), pool)
        sources.append(Source("slurm", cluster.title, jobs, cluster, jobs.login))
    if settings.host:
        sources.append(Source("host", "hosts", HostLane(config)))
    return sources
