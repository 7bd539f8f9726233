"""The HTTP client that lanes get. It can GET what is on its list, and nothing else."""

import json
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable
from urllib.parse import quote, urlencode, urlsplit

import anyio
import httpx

from watchdog.errors import WatchdogError
from watchdog.text import span, when
from watchdog.transport.allowed import Allowed, NotAllowed
from watchdog.transport.client import new_client

# For a whole request, so that a reply that trickles in cannot hold a lane.
SECONDS = 60
# A page of 500 VMs with their start-up scripts is a few MB.
LARGEST_REPLY = 64 * 1024 * 1024
# A passing fault gets two more tries at once; beyond that, the next discovery is the retry.
_RETRY_WAITS = (0.2, 1.0)


class TooLarge(WatchdogError):
    """A reply is over the limit."""


class Credentials(Protocol):
    """A source of the headers that authorise HTTP requests."""

    async def headers(self, *, renew: bool) -> Mapping[str, str]:
        """Returns the headers that authorise a request. `renew` says that the last ones were refused."""


@runtime_checkable
class Signer(Protocol):
    """Credentials whose headers are good for one URL alone."""

    async def sign(self, url: str, *, renew: bool) -> Mapping[str, str]:
        """Returns the headers that authorise a GET of this URL. `renew` says that the last ones were refused."""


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

    @property
    def retry_after(self) -> int | None:
        """The seconds that the server asks us to stay away, if it says."""
        text = self.headers.get("retry-after", "")
        return int(text) if re.fullmatch("[0-9]{1,6}", text) else None

    def json(self, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> dict[str, Any] | None:
        """Returns the body if it is a JSON object, else `None`."""
        try:
            value = json.loads(self.body, object_hook=object_hook)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


def _root(url: str, allowed: Allowed) -> tuple[str, bool]:
    """Returns the address that paths are added to, and whether it came with a query of its own."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    # People paste the whole address of a request that they have tried. Our query then takes the place of its own.
    root = min((path.removesuffix(each.rstrip("/")) for each in allowed.paths), key=len, default=path)
    return parts._replace(path=root, query="", fragment="").geturl(), bool(parts.query) and root == path


class Reader:
    """A client for one API that can only GET, and only what is `allowed`. It retries, and limits time and size."""

    def __init__(
        self,
        base_url: str,
        credentials: Credentials | Signer,
        allowed: Allowed,
        *,
        gap: float = 0,
        tls: ssl.SSLContext | None = None,
        server_name: str | None = None,
        proxy: str | None = None,
    ) -> None:
        """`gap` is for an API that wants some seconds between two requests. Make one request at a time then."""
        self._extensions = {"sni_hostname": server_name} if server_name else None
        self._base_url, self._has_query = _root(base_url, allowed)
        self._credentials = credentials
        self._allowed = allowed
        self._gap = gap
        self._next_turn = 0.0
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
        self._allowed.check(path, params or {})
        if self._has_query:
            # Sent, it could ask for what is not allowed. Left out, it could be a filter that others' data then pass.
            raise NotAllowed(
                "its address in the config has a query, which is never sent. Remove all from the ? on."
            )
        # A signature covers the query as it is written, so that is encoded once, here.
        url = self._base_url + path + when(params, f"?{urlencode(params or {}, quote_via=quote)}")
        renew = False
        for wait in (*_RETRY_WAITS, None):
            headers = {
                **await self._authorisation(url, renew),
                **({"Range": f"bytes=-{tail}"} if tail else {}),
                **({"Accept-Encoding": "gzip"} if as_stored else {}),
            }
            try:
                response = await self._get(url, headers, tail, as_stored)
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
                # Another of the user's tools may have taken our turn.
                crowded = self._gap and response.status == 429 and (response.retry_after or 0) <= self._gap
                if wait is None or not (stale or crowded or response.status >= 500):
                    break
                renew = stale
            await anyio.sleep(wait)
        return response

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _authorisation(self, url: str, renew: bool) -> Mapping[str, str]:
        if isinstance(self._credentials, Signer):
            return await self._credentials.sign(url, renew=renew)
        return await self._credentials.headers(renew=renew)

    async def _get(self, url: str, headers: Mapping[str, str], tail: int | None, as_stored: bool) -> Response:
        body = bytearray()
        await anyio.sleep_until(self._next_turn)
        with anyio.fail_after(SECONDS):
            async with self._client.stream("GET", url, headers=headers, extensions=self._extensions) as got:
                self._next_turn = anyio.current_time() + self._gap
                async for chunk in got.aiter_raw() if as_stored and got.is_success else got.aiter_bytes():
                    body += chunk
                    if tail and got.is_success:
                        del body[:-tail]  # A server is free to ignore the range.
                    if len(body) > LARGEST_REPLY:
                        raise TooLarge(f"{got.url.host} sent over {LARGEST_REPLY >> 20} MB. Check api_url.")
        return Response(got.status_code, got.headers, bytes(body))
