"""One Alertmanager server."""

import json
from collections.abc import Sequence
from urllib.parse import urlsplit

from watchdog.destinations.alertmanager.alerts import Posted
from watchdog.destinations.alertmanager.spec import AlertmanagerTable
from watchdog.destinations.posting import Poster
from watchdog.errors import WatchdogError

# A peer that hangs holds up the next change for the others by this long.
SECONDS = 5
_ALERTS = "/api/v2/alerts"


class Peer(Poster):
    """Errors name it by host and port, because its address can hold a password."""

    def __init__(self, url: str) -> None:
        super().__init__(f"Alertmanager at {urlsplit(url).netloc.rpartition('@')[2]}", url, SECONDS)

    async def tell(self, alerts: Sequence[Posted]) -> None:
        if not (reply := await self.post(json.dumps(alerts).encode(), _ALERTS)).ok:
            raise reply.error(self.service, "url")

    async def version(self) -> str:
        if not (reply := await self.get("/api/v2/status")).ok:
            raise reply.error(self.service, "url")
        if not isinstance(about := reply.json().get("versionInfo"), dict):
            raise WatchdogError(f"{self.service} does not answer as Alertmanager does. Check url.")
        return str(about.get("version"))


def peers_of(table: AlertmanagerTable) -> list[Peer]:
    # People copy the address of the API, or of a page of the web interface.
    roots = (url.partition("#")[0].rstrip("/").removesuffix(_ALERTS) for url in table.url)
    return [Peer(root) for root in dict.fromkeys(roots)]
