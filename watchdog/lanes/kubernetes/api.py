"""Lists objects from the API server, page by page."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.transport.http import Reader

_PAGE = "500"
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

    @property
    def refused(self) -> bool:
        return anyio.current_time() < self._refused_until

    async def refresh(self, fetch: Callable[[Reader], Awaitable[T]], reader: Reader) -> None:
        if self.refused:
            return
        try:
            self.value, self.error = await fetch(reader), None
        except WatchdogError as error:
            self.error = f"{self._resource} cannot be listed: {error}"
            if isinstance(error, Forbidden):
                self._refused_until = anyio.current_time() + _AFTER_REFUSAL


async def list_all(
    reader: Reader, path: str, params: dict[str, str] | None = None, *, again: bool = True
) -> list[Any]:
    rows: list[Any] = []
    tokens = [""]
    while len(tokens) <= MOST_PAGES and len(set(tokens)) == len(tokens):
        response = await reader.get(
            path, {"limit": _PAGE, **(params or {})} | ({"continue": tokens[-1]} if tokens[-1] else {})
        )
        status, body = response.status, response.json() or {}
        if status == 410 and again:  # The pages so far are of a listing that has expired.
            return await list_all(reader, path, params, again=False)
        is_list = str(body.get("kind")).endswith("List") and isinstance(body.get("metadata"), dict)
        if status != 200 or not is_list:
            message = str(body.get("message", "not a list"))[:250]
            error = {403: Forbidden, 404: NotFound}.get(status, WatchdogError)
            raise error(f"Kubernetes answered {status} ({message}). {_FIXES.get(status, '')}")
        rows += body.get("items") or ()
        if not (token := body["metadata"].get("continue")):
            return rows
        tokens.append(str(token))
    raise WatchdogError("a list from Kubernetes never came to its last page.")
