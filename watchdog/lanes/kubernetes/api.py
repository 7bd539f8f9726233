"""Lists objects from the API server, page by page."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic, TypeVar

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.transport.http import LARGEST_REPLY, Reader, Response, TooLarge

_PAGE = 500
# No object is over 1.5 MB, so this many fit in a reply.
_SMALLEST_PAGE = 30
_PROXY = "Check the kubeconfig's server, and any proxy in front of it."
# Kubernetes is made for up to 150,000 pods of any kind in a cluster.
MOST_KEPT = 150_000
# A refusal is a line in the cluster's audit log, so what a role leaves out is rarely tried again.
_AFTER_REFUSAL = 3600
T = TypeVar("T")
_FIXES = {401: "Renew the credentials.", 403: "Give its role `list` on that.", 429: "It is shedding load."}


class NotFound(WatchdogError):
    """The API server does not serve the requested API version or resource."""


class Forbidden(WatchdogError):
    """The credentials' role may not list the requested resource."""


class OptionalList(Generic[T]):
    """Something that pods can be watched without. A failure to read it is noted, and the last answer stands."""

    def __init__(self, resource: str, empty: T) -> None:
        self._resource = resource
        self._refused_until = 0.0
        self.value = empty
        self.error: str | None = None
        self.refused = False

    async def refresh(self, fetch: Callable[[Reader], Awaitable[T]], reader: Reader) -> None:
        if anyio.current_time() < self._refused_until:
            return
        self.refused = False
        try:
            self.value, self.error = await fetch(reader), None
        except WatchdogError as error:
            self.error = f"{self._resource} cannot be listed: {error}"
            if isinstance(error, Forbidden):
                self.refused, self._refused_until = True, anyio.current_time() + _AFTER_REFUSAL


async def list_all(
    reader: Reader,
    path: str,
    keep: Callable[[Any], T | None],
    params: dict[str, str] | None = None,
    *,
    most: int = MOST_KEPT,
    again: bool = True,
) -> list[T]:
    """Returns what `keep` makes of each object, unless that is `None`. Only one page is in memory at a time."""
    kept: list[T] = []
    token, seen, size = "", set[str](), _PAGE
    while token not in seen and len(seen) < MOST_PAGES:
        query = {"limit": str(size), **(params or {})} | ({"continue": token} if token else {})
        try:
            response = await reader.get(path, query)
        except TooLarge:
            if (size := size // 4) < _SMALLEST_PAGE:
                raise TooLarge(f"a page from Kubernetes is over {LARGEST_REPLY >> 20} MB. {_PROXY}") from None
            continue
        seen.add(token)
        if response.status == 410 and again:  # The pages so far are of a listing that has expired.
            kept.clear()
            return await list_all(reader, path, keep, params, most=most, again=False)
        page, token = await anyio.to_thread.run_sync(partial(_page, response, keep), abandon_on_cancel=True)
        kept += page
        if len(kept) > most:
            raise WatchdogError(
                f"Kubernetes lists over {most:,} {path.rpartition('/')[2]} to do with GPUs, more than one watchdog "
                f"can hold. {_PROXY}"
            )
        if not token:
            return kept
    raise WatchdogError(
        f"a list from Kubernetes never came to its last page, in {len(seen):,} of them. {_PROXY}"
    )


def _without_bulk(found: dict[str, Any]) -> dict[str, Any]:
    """Drops the long lists that are never read, as each is parsed. That saves two thirds of a page's time."""
    for key in ("managedFields", "env", "images"):
        if key in found and isinstance(found[key], list):  # A label may have such a name.
            del found[key]
    return found


def _page(response: Response, keep: Callable[[Any], T | None]) -> tuple[list[T], str]:
    """Returns what is kept of a page, and the token of the next one."""
    status, body = response.status, response.json(_without_bulk) or {}
    rows = body.get("items") or []
    is_list = str(body.get("kind")).endswith("List") and isinstance(body.get("metadata"), dict)
    if status != 200 or not is_list or not isinstance(rows, list):
        message = str(body.get("message", "not a list"))[:250]
        error = {403: Forbidden, 404: NotFound}.get(status, WatchdogError)
        raise error(f"Kubernetes answered {status} ({message}). {_FIXES.get(status, '')}")
    return [each for each in map(keep, rows) if each is not None], str(body["metadata"].get("continue") or "")
