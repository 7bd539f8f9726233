"""The closed list of what an HTTP client may ask for.

GET alone is no guard: EC2 does everything by GET, and other APIs have GET routes that give out secrets.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from watchdog.errors import WatchdogError

_SEGMENT = r"[^/\\?#]+"
# The parameters by which a query chooses what is done, whatever its path and method.
_SELECTORS = ("action", "operation", "_method", "$httpmethod")


class NotAllowed(WatchdogError):
    """A request is not on its client's list, and was not sent."""


@dataclass(frozen=True)
class Allowed:
    """All the requests that one client may make."""

    paths: tuple[str, ...]
    """`{name}` in one stands for any one segment."""
    actions: tuple[str, ...] = ()
    """For an API that goes by the parameter `Action`: its values. Each request must then have one."""

    def check(self, path: str, params: Mapping[str, str]) -> None:
        """Raises unless the list has this request."""
        patterns = (_SEGMENT.join(map(re.escape, re.split(r"\{\w+\}", each))) for each in self.paths)
        # A segment may be a name that a provider gave us, and servers resolve dots after decoding.
        climbs = not {".", ".."}.isdisjoint(unquote(path).split("/"))
        chosen = {key: value for key, value in params.items() if key.lower() in _SELECTORS}
        choices = [{"Action": each} for each in self.actions] or [{}]
        if climbs or chosen not in choices or not any(re.fullmatch(each, path) for each in patterns):
            asked = " ".join((path, *chosen.values()))
            raise NotAllowed(f"the request {asked} is not one that the watchdog may make, and was not sent.")
