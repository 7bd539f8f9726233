"""The HTTP server under each stand-in."""

import json
import sys
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any
    """Bytes are sent as they are, anything else as JSON."""
    headers: dict[str, str] = field(default_factory=dict)


HANG_UP = Reply(0, b"")
Mishap = Reply | Callable[[Request], Reply]


class StandIn:
    """Serves on a free loopback port while it is entered."""

    def __init__(self) -> None:
        self.requests: deque[Request] = deque(maxlen=10_000)
        self.violations: list[str] = []
        """What a read-only, well-behaved client would never have asked."""
        self.mishaps: deque[Mishap] = deque()
        """Each answers one request, in place of the stand-in."""
        self.outage: Mishap | None = None
        """Answers every request while it is set."""
        self.lock = threading.RLock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request) -> Reply:
        raise NotImplementedError

    def refuse(self, request: Request) -> Reply:
        self.violations.append(f"{request.method} {request.path}")
        return Reply(405, {"error": "a read-only client does not ask this"})

    def respond(self, request: Request) -> Reply:
        with self.lock:
            self.requests.append(request)
            mishap = self.mishaps.popleft() if self.mishaps else self.outage
            if mishap is None:
                return self.answer(request)
        return mishap(request) if callable(mishap) else mishap


class _Server(ThreadingHTTPServer):
    stand_in: StandIn
    request_queue_size = 128

    def server_bind(self) -> None:
        # HTTPServer's own would look up this host's name.
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), ConnectionError):
            self.stand_in.violations.append(f"the stand-in crashed: {error!r}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def __getattr__(self, name: str) -> Any:
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self) -> None:
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        reply = self.server.stand_in.respond(request) if len(body) == length else HANG_UP
        if reply is HANG_UP:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
