"""The HTTP client that lanes get. It can GET, and nothing else."""

import json
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
import httpx

from watchdog.errors import WatchdogError
from watchdog.text import span, when
from watchdog.transport.client import new_client

# For a whole request, so that a reply that trickles in cannot hold a lane.
SECONDS = 60
# A page of 500 VMs with their start-up scripts is a few MB.
LARGEST_REPLY = 64 * 1024 * 1024
# A passing fault gets two more tries at once; beyond that, the next discovery is the retry.
_RETRY_WAITS = (0.2, 1.0)


class Credentials(Protocol):
    """A source of the headers that authorise HTTP requests."""

    async def headers(self, *, renew: bool) -> Mapping[str, str]:
        """Returns the headers that authorise a request. `renew` says that the last ones were refused."""


@dataclass(frozen=True)
class BearerToken:
    """Credentials that are one fixed token, or none."""

    token: str | None
    tenant: str | None = None
    """For servers that keep several tenants' metrics."""

    async def headers(self, *, renew: bool) -> Mapping[str, str]:
        both = {"Authorization": self.token and f"Bearer {self.token}", "X-Scope-OrgID": self.tenant}
        return {name: value for name, value in both.items() if value}


@dataclass(frozen=True, repr=False)
class Response:
    """An HTTP response, read whole. Never show its body, which can hold secrets such as a pod's environment."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def advice(self) -> str:
        """What to tell the user of a server error, when the caller knows no specific fix."""
        return when(
            self.status >= 500, "The fault is on their side: see their status page. It is tried again."
        )

    def json(self) -> dict[str, Any] | None:
        """Returns the body if it is a JSON object, else `None`."""
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


class Reader:
    """A GET-only HTTP client for one API, with retries and with limits on time and size."""

    def __init__(
        self,
        base_url: str,
        credentials: Credentials,
        *,
        tls: ssl.SSLContext | None = None,
        server_name: str | None = None,
        proxy: str | None = None,
    ) -> None:
        self._extensions = {"sni_hostname": server_name} if server_name else None
        self._base_url = base_url.rstrip("/")
        self._credentials = credentials
        self._client = new_client(SECONDS / 2, tls=tls, proxy=proxy)

    async def get(
        self,
        path: str,
        params: Mapping[str, str] | None = None,
        *,
        tail: int | None = None,
        as_stored: bool = False,
    ) -> Response:
        """Returns the response, whatever its status, or raises if none came.

        `tail` keeps the last bytes only, and asks for no others. `as_stored` leaves a gzipped body packed.
        """
        renew = False
        for wait in (*_RETRY_WAITS, None):
            headers = {
                **await self._credentials.headers(renew=renew),
                **({"Range": f"bytes=-{tail}"} if tail else {}),
                **({"Accept-Encoding": "gzip"} if as_stored else {}),
            }
            try:
                response = await self._get(path, params, headers, tail, as_stored)
            except (httpx.HTTPError, TimeoutError) as error:
                slow = isinstance(error, TimeoutError | httpx.TimeoutException)
                if wait is None or slow:
                    why = f"no answer within {span(SECONDS / 2)}" if slow else str(error) or "connection lost"
                    host = httpx.URL(self._base_url).host
                    raise WatchdogError(f"{host} could not be reached: {why}. Check the network.") from None
            else:
                stale = (
                    response.status == 401 and not renew and not isinstance(self._credentials, BearerToken)
                )
                if wait is None or not (stale or response.status >= 500):
                    break
                renew = stale
            await anyio.sleep(wait)
        return response

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _get(
        self,
        path: str,
        params: Mapping[str, str] | None,
        headers: Mapping[str, str],
        tail: int | None,
        as_stored: bool,
    ) -> Response:
        body = bytearray()
        with anyio.fail_after(SECONDS):
            async with self._client.stream(
                "GET", self._base_url + path, params=params, headers=headers, extensions=self._extensions
            ) as got:
                async for chunk in got.aiter_raw() if as_stored and got.is_success else got.aiter_bytes():
                    body += chunk
                    if tail and got.is_success:
                        del body[:-tail]  # A server is free to ignore the range.
                    if len(body) > LARGEST_REPLY:
                        raise WatchdogError(
                            f"{got.url.host} sent over {LARGEST_REPLY >> 20} MB. Check api_url."
                        )
        return Response(got.status_code, got.headers, bytes(body))
