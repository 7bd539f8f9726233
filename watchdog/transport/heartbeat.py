"""Pings a dead-man switch."""

from typing import Self

import anyio
import httpx

from watchdog.errors import WatchdogError
from watchdog.transport.client import new_client

_SECONDS = 15


class Heartbeat:
    """A client for a dead-man switch, an outside service that alerts when the pings stop.

    Whoever has its URL can silence the switch, so errors show only the host.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._client = new_client(follow_redirects=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.move_on_after(0.5, shield=True):
            await self._client.aclose()

    async def ping(self) -> None:
        try:
            with anyio.fail_after(_SECONDS):
                async with self._client.stream("GET", self._url) as response:
                    why = None if response.is_success else f"answered {response.status_code}"
        except (httpx.HTTPError, TimeoutError):
            why = "could not be reached"
        if why:
            raise WatchdogError(f"{httpx.URL(self._url).host} {why}. Check heartbeat_url.")
