"""A stand-in for the TCP tunnel of Google's Identity-Aware Proxy."""

import contextlib
import socket
import struct
import threading
import time
from urllib.parse import parse_qsl, urlsplit

from websockets import ConnectionClosed, Origin, Subprotocol
from websockets.sync.server import serve

from tests.support.standins.gcp import CLOUD_PLATFORM

# The real one stops sending when too much is unacknowledged.
_WINDOW = 1024 * 1024


class Iap:
    """A WebSocket server that relays tunnels to SSH servers on loopback."""

    def __init__(self, gcp):
        self._gcp = gcp
        self.ports = {}
        """The loopback port of each VM's SSH server, by the VM's name."""
        self.allowed = True
        self.delay = 0
        """The seconds that it takes to reach a VM."""
        self.tunnels = 0
        self.violations = []

    def __enter__(self):
        self._server = serve(
            self._carry,
            "127.0.0.1",
            0,
            origins=[Origin("bot:iap-tunneler")],
            subprotocols=[Subprotocol("relay.tunnel.cloudproxy.app")],
        )
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def _carry(self, client):
        assert client.request
        url, token = urlsplit(client.request.path), client.request.headers.get("Authorization", "")[7:]
        query = dict(parse_qsl(url.query))
        self.tunnels += 1
        if url.path != "/v4/connect" or not query.keys() >= {
            "project",
            "zone",
            "instance",
            "interface",
            "port",
        }:
            self.violations.append(client.request.path)
        time.sleep(self.delay)
        if CLOUD_PLATFORM not in self._gcp.tokens.get(token, ()) or not self.allowed:
            client.close(4033)
        elif query.get("instance") not in self.ports:
            client.close(4003)
        else:
            with (
                contextlib.suppress(OSError, ConnectionClosed),
                socket.create_connection(("127.0.0.1", self.ports[query["instance"]])) as vm,
            ):
                client.send(struct.pack(">HI", 1, 3) + b"sid")
                self._relay(client, vm)

    def _relay(self, client, vm):
        sent = acknowledged = 0

        def downstream():
            nonlocal sent
            with contextlib.suppress(OSError, ConnectionClosed):
                while data := vm.recv(16384):
                    sent += len(data)
                    if sent - acknowledged > _WINDOW:
                        self.violations.append("data was not acknowledged")
                    client.send(struct.pack(">HI", 4, len(data)) + data)
            client.close(4010)

        threading.Thread(target=downstream, daemon=True).start()
        try:
            for frame in client:
                assert isinstance(frame, bytes)
                if frame[:2] == b"\0\7":
                    (acknowledged,) = struct.unpack(">Q", frame[2:])
                elif frame[:6] == struct.pack(">HI", 4, len(frame) - 6) and len(frame) <= 16384 + 6:
                    vm.sendall(frame[6:])
                else:
                    self.violations.append(f"a bad frame: {frame[:6]!r}")
        finally:
            vm.shutdown(socket.SHUT_RDWR)
