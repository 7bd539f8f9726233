"""Posts JSON to a destination whose address may be a secret. No error shows it, and no redirect is followed."""

import contextlib
import json
import math
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import anyio
import httpx
from anyio.streams.tls import TLSStream

from watchdog import clock
from watchdog.errors import WatchdogError
from watchdog.notify.destination import Misconfigured, Retryable
from watchdog.text import hide
from watchdog.transport.client import new_client

# Only a status or an error's code is wanted of a reply, but Slack's repeats the whole message.
_LARGEST_REPLY = 256 * 1024
# One mistaken header must not hold alerts back for days.
_LONGEST_RETRY_AFTER = 3600
# A shorter path, such as /alerts, holds no key, and hiding it would spoil other text.
_SHORTEST_SECRET_PATH = 16


class Reply(NamedTuple):
    """What a service answered."""

    status: int
    body: bytes
    retry_after: float

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> dict[str, Any]:
        """Returns the body's object, or an empty one if it is anything else."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(self.body), dict):
                return found
        return {}

    def error(self, service: str, key: str, fix: str = "") -> WatchdogError:
        """Sorts a failure by what its status means anywhere. `key` is the config's key for the address."""
        said = f"{service} answered {self.status}"
        if self.status in (408, 425, 429) or self.status >= 500:
            return Retryable(f"{said}.", self.retry_after)
        if self.status < 400:
            return Misconfigured(f"{said}, and redirects are not followed. Give the final address in {key}.")
        advice = f"{said}. {fix or f'Check {key}.'}"
        # These may be about one request alone.
        return WatchdogError(advice) if self.status in (400, 409, 413, 422) else Misconfigured(advice)


class Poster:
    """An HTTP client for one address, and for paths below it. Errors call it `service`."""

    def __init__(self, service: str, url: str, seconds: float) -> None:
        self.service = service
        self._url = url
        self._seconds = seconds
        parts = urlsplit(url)
        for secret in (parts.password or "", unquote(parts.password or "")):
            hide(secret)
        for secret in (parts.path, parts.query):
            if len(secret) >= _SHORTEST_SECRET_PATH:
                hide(secret)
        self._client = new_client()

    async def post(self, body: bytes, path: str = "", headers: Mapping[str, str] | None = None) -> Reply:
        usual = {"Content-Type": "application/json; charset=utf-8"}
        return await self._request("POST", path, body, usual | dict(headers or {}))

    async def get(self, path: str) -> Reply:
        return await self._request("GET", path, None, {})

    async def connects(self) -> bool:
        """Opens a connection and asks nothing. Returns false if a proxy is in the way, so that this proves nothing."""
        parts = urlsplit(self._url)
        host, tls = parts.hostname or "", parts.scheme == "https"
        if getproxies().keys() & {parts.scheme, "all"} and not proxy_bypass(host):
            return False
        try:
            with anyio.fail_after(self._seconds):
                async with await anyio.connect_tcp(host, parts.port or (443 if tls else 80)) as stream:
                    if tls:
                        context = httpx.create_ssl_context()
                        await TLSStream.wrap(
                            stream, hostname=host, ssl_context=context, standard_compatible=False
                        )
        except (OSError, UnicodeError, anyio.BrokenResourceError, anyio.EndOfStream) as error:
            raise self._unreached(error) from None
        return True

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _request(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> Reply:
        received, response = b"", None
        try:
            with anyio.fail_after(self._seconds):
                async with self._client.stream(
                    method, self._url + path, content=body, headers=headers
                ) as response:
                    async for chunk in response.aiter_bytes():
                        if len(received := received + chunk) > _LARGEST_REPLY:
                            break
        except (httpx.InvalidURL, UnicodeError):
            raise Misconfigured(f"{self.service} has an address that cannot be used. Check it.") from None
        except (httpx.HTTPError, TimeoutError) as error:
            # Once there is a status, a broken body must not have a message that was taken sent again and again.
            if response is None:
                raise self._unreached(error) from None
        return Reply(response.status_code, received, _retry_after(response.headers.get("retry-after", "")))

    def _unreached(self, error: Exception) -> Retryable:
        # Other errors can quote the request, and so its address.
        known = isinstance(error, httpx.ConnectError | OSError)
        why = str(error).rstrip(".") if known else ""
        return Retryable(f"{self.service} could not be reached: {why or 'no answer'}.")


def _retry_after(header: str) -> float:
    """The header has seconds or a date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - clock.now().epoch
        except ValueError:
            seconds = 0
    return 0 if math.isnan(seconds) else min(max(seconds, 0), _LONGEST_RETRY_AFTER)
