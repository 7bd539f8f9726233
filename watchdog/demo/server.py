"""The HTTP server under each stand-in."""

import json
import sys
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Request:
    """An HTTP request that a stand-in received."""

    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Reply:
    """An HTTP response for a stand-in to send."""

    status: int
    body: Any
    """Bytes are sent as they are, anything else as JSON."""
    headers: dict[str, str] = field(default_factory=dict)


class StandIn:
    """Base class of a simulated HTTP API, which serves on a free loopback port inside a `with` block."""

    def __init__(self) -> None:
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
        return Reply(405, {"error": "a read-only client does not ask this"})

    def respond(self, request: Request) -> Reply | None:
        """Returns the reply to a request, or `None` to close the connection without one."""
        with self.lock:
            return self.answer(request)

    def crashed(self, error: BaseException | None) -> None:
        print(f"the stand-in crashed: {error!r}", file=sys.stderr)


class _Server(ThreadingHTTPServer):
    """The listening socket of one stand-in."""

    stand_in: StandIn
    request_queue_size = 128

    def server_bind(self) -> None:
        # HTTPServer's own would look up this host's name.
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), ConnectionError):
            self.stand_in.crashed(error)


class _Handler(BaseHTTPRequestHandler):
    """Passes each request, whatever its method, to the stand-in."""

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
        reply = self.server.stand_in.respond(request) if len(body) == length else None
        if reply is None:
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
