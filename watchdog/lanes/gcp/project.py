"""All that is read of one GCP project: its VMs, their detached runs and its quotas."""

import glob
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import structlog

from watchdog.config.load import Config
from watchdog.errors import WatchdogError
from watchdog.lanes.gcp import quota, run_log
from watchdog.lanes.gcp.api import Compute
from watchdog.lanes.gcp.bucket import Bucket, read_run_file
from watchdog.lanes.gcp.gke import GkeNodes
from watchdog.lanes.gcp.lane import GcpLane
from watchdog.lanes.gcp.os_login import OsLogin
from watchdog.lanes.gcp.quota_api import QuotaApi
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.model import Listing, Machine, QuotaUse, RunFile, RunFiles, RunLog
from watchdog.policy.run_verdict import NEWS_SECONDS, RunQuery, decide
from watchdog.transport.allowed import Allowed
from watchdog.transport.google_auth import GoogleCredentials
from watchdog.transport.http import Reader
from watchdog.transport.login_checks import LoginChecks
from watchdog.transport.pool import Pool

log = structlog.get_logger()


class Project:
    """A lane that is also a `DetachedRunLane`. `stack` closes its clients."""

    def __init__(
        self, table: GcpTable, config: Config, stack: AsyncExitStack, pool: Pool | None = None
    ) -> None:
        """Commands that log in to nothing give no `pool`."""
        google = GoogleCredentials(table.credentials_file)

        def reader(url: str, allowed: Allowed) -> Reader:
            stack.push_async_callback((client := Reader(url, google, allowed)).aclose)
            return client

        compute = Compute(
            reader(table.api_url, Compute.ALLOWED), table.project, metadata=bool(table.run_prefix_key)
        )
        self.table = table
        ssh = config.ssh_for(table)
        os_login = OsLogin(reader(table.oslogin_url, OsLogin.ALLOWED), table.project, ssh, google.email)
        gke = GkeNodes(LoginChecks(pool, config.settings.discover_every)) if pool else None
        self.vms = GcpLane(table, ssh, compute, os_login, gke)
        self.bucket = Bucket(reader(table.storage_url, Bucket.ALLOWED), table)
        self.quota_api = QuotaApi(compute)
        self._complaints: set[str] = set()

    async def discover(self) -> Listing:
        return await self.vms.discover()

    async def run_files(self, now: float) -> list[RunFile]:
        files, complaints = await self.read_run_files(now)
        for complaint in set(complaints) - self._complaints:
            log.warning("a run file was skipped", error=complaint)
        self._complaints.update(complaints)
        return files

    async def read_run_files(self, now: float) -> tuple[list[RunFile], list[str]]:
        """Returns the runs that recent run files name, and what is wrong with each file that names none."""
        return await anyio.to_thread.run_sync(self._run_files, now, abandon_on_cancel=True)

    async def read_run(self, run: RunQuery, now: float) -> tuple[RunFiles, RunLog | None]:
        files = await self.bucket.files(run.prefix, run.machine.workload.started if run.machine else None)
        if files.has_log and decide(run, files, now).result in ("failed", "vanished"):
            return files, run_log.summarise(await self.bucket.log_tail(run.prefix), run.prefix, self.table)
        return files, None

    async def with_sizes(self, machines: Iterable[Machine]) -> list[Machine]:
        return await self.quota_api.with_sizes(machines)

    async def quotas_held(self, machines: Iterable[Machine]) -> tuple[list[QuotaUse], bool]:
        try:
            quotas = await self.quota_api.quotas()
        except WatchdogError:
            return [], False
        sized = await self.with_sizes(machines)
        held = [
            QuotaUse(
                each.metric,
                None if each.scope == quota.GLOBAL else each.scope,
                each.limit,
                each.full,
                tuple(vms),
            )
            for each, vms in quota.holders(sized, quotas).items()
            if vms
        ]
        return held, all(machine.cpus for machine in sized)

    def _run_files(self, now: float) -> tuple[list[RunFile], list[str]]:
        table, files, complaints = self.table, [], []
        for name in glob.glob(str(table.run_files), recursive=True) if table.run_files else ():  # noqa: PTH207
            try:
                if now - Path(name).stat().st_mtime < NEWS_SECONDS:
                    files.append(read_run_file(Path(name)))
            except (OSError, WatchdogError) as error:
                complaints.append(str(error))
        return [file for file in files if file.project in ("", table.project)], complaints
