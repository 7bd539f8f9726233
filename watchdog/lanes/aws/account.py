"""One AWS account: its credentials, and a client for each region that is watched."""

import math

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.aws.api import Ec2
from watchdog.lanes.aws.settings import ALL_REGIONS, REGION, AwsTable
from watchdog.transport.aws_auth import AwsCredentials

# Regions are enabled by hand, and rarely.
_REGIONS_SECONDS = 3600


class Account:
    """The regions of one `[[aws]]` table, which share its credentials."""

    def __init__(self, table: AwsTable) -> None:
        self._url = table.api_url
        self._named = [name for name in table.regions if name != ALL_REGIONS]
        self._home = next(iter(self._named), "us-east-1")
        self.credentials = AwsCredentials(table.profile, table.credentials_file, self._home)
        self._enabled: list[str] = []
        self._ask_at = 0.0 if ALL_REGIONS in table.regions else math.inf
        self._clients: dict[str, Ec2] = {}

    async def regions(self) -> list[Ec2]:
        """Returns a client for each region. Raises if there are no credentials, or the regions are not known."""
        await self.credentials.check()
        if anyio.current_time() >= self._ask_at:
            try:
                names = await self._client(self._home).region_names()
                if not (enabled := sorted(filter(REGION.fullmatch, names))):
                    raise WatchdogError("AWS named no enabled region. List yours in regions.")
                self._enabled, self._ask_at = enabled, anyio.current_time() + _REGIONS_SECONDS
            except WatchdogError:
                if not self._enabled:
                    raise
        return [self._client(name) for name in dict.fromkeys((*self._named, *self._enabled))]

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, region: str) -> Ec2:
        if region not in self._clients:
            self._clients[region] = Ec2(region, self._url, self.credentials)
        return self._clients[region]
