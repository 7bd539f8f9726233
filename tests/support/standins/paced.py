"""What the stand-ins of Lambda and Vast.ai share: one route, a key, page tokens and a least gap between requests."""

import secrets
import time

from tests.support.standins.server import StandIn


class PacedStandIn(StandIn):
    """Subclasses give `page`, `bad_key` and `too_soon`. Any other route or parameter is a violation."""

    def __init__(self, path, parameters):
        super().__init__()
        self.key = secrets.token_hex(24)
        self.instances = []
        self.gap = 1.0
        self._path, self._parameters = path, parameters
        self._last = None
        self._starts = {None: 0}

    def table(self, folder, **more):
        """Returns the table in the config that points here."""
        (file := folder / f"{type(self).__name__}-key").write_text(self.key)
        return {"api_url": self.url, "api_key_file": file, **more}

    def answer(self, request):
        if (request.method, request.path) != ("GET", self._path) or request.query.keys() - self._parameters:
            return self.refuse(request)
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return self.bad_key()
        last, self._last = self._last, time.monotonic()
        return self.too_soon() if last and self._last - last < self.gap else self.page(request.query)

    def cut(self, token, size):
        """Returns a page's rows and the next token. A token that was never given out crashes the stand-in."""
        end = self._starts[token] + size
        following = f"{secrets.token_hex(4)}+/=" if end < len(self.instances) else None
        self._starts |= {following: end} if following else {}
        return self.instances[end - size : end], following
