"""Adds a record of requests, and fault injection, to the demo's HTTP stand-in."""

from collections import deque

from watchdog.demo import server
from watchdog.demo.server import Reply

HANG_UP = Reply(0, b"")
"""In place of a reply: the connection is closed without one."""


class StandIn(server.StandIn):
    """A simulated HTTP API that can be made to fail. A fault is a Reply, or a function of the request."""

    def __init__(self):
        super().__init__()
        self.requests = deque(maxlen=10_000)
        self.violations = []
        """What a read-only, well-behaved client would never have asked."""
        self.mishaps = deque()
        """Each answers one request, in place of the stand-in."""
        self.outage = None
        """Answers every request while it is set."""

    def refuse(self, request):
        self.violations.append(f"{request.method} {request.path}")
        return super().refuse(request)

    def respond(self, request):
        with self.lock:
            self.requests.append(request)
            mishap = self.mishaps.popleft() if self.mishaps else self.outage
            if mishap is None:
                return self.answer(request)
        reply = mishap(request) if callable(mishap) else mishap
        return None if reply is HANG_UP else reply

    def crashed(self, error):
        self.violations.append(f"the stand-in crashed: {error!r}")
