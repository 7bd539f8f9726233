"""Lists objects from the API server, page by page."""

from typing import Any

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.transport.http import Reader

_PAGE = "500"
_FIXES = {401: "Renew the credentials.", 403: "Give its role `list` on that.", 429: "It is shedding load."}


class NotFound(WatchdogError):
    """The API server does not serve the requested API version or resource."""


class Forbidden(WatchdogError):
    """The credentials' role may not list the requested resource."""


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
