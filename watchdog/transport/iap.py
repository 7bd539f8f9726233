"""A TCP tunnel to a VM through Google's Identity-Aware Proxy, with no gcloud."""

import asyncio
import contextlib
import socket
import struct
from typing import Self
from urllib.parse import urlencode

import anyio
from websockets import ConnectionClosed, InvalidStatus, Origin, Subprotocol, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from watchdog.errors import WatchdogError
from watchdog.model import Tunnel
from watchdog.text import span
from watchdog.transport.http import Credentials
from watchdog.transport.relay import Relay

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_CONNECTED, _DATA, _ACK = 1, 4, 7
_LARGEST_FRAME = 16384
# As long as gcloud waits.
OPEN_SECONDS = 60
_NOT_ALLOWED = (
    "IAP refused the credentials; give them roles/iap.tunnelResourceAccessor and, on a GCE control host, "
    "the cloud-platform scope"
)
_FIREWALL = "allow 35.235.240.0/20 to its port in the firewall"
_CLOSE_CODES = {
    4003: f"IAP could not reach sshd; {_FIREWALL}",
    4004: "IAP wants a new login",
    4033: _NOT_ALLOWED,
    4047: "IAP could not find the VM",
}


class IapRelay(Relay):
    """Carries an SSH connection through Google's Identity-Aware Proxy.

    A tunnel that drops is not resumed: the SSH connection over it is made again.
    """

    def __init__(self, tunnel: Tunnel, port: int, credentials: Credentials) -> None:
        ours, self._theirs = socket.socketpair()
        self._theirs.setblocking(False)
        self._credentials = credentials
        target = {"project": tunnel.project, "zone": tunnel.zone, "instance": tunnel.instance}
        query = urlencode({**target, "interface": tunnel.interface, "port": port, "newWebsocket": "True"})
        self._url = f"{tunnel.url.rstrip('/')}/v4/connect?{query}"
        self._settled = anyio.Event()
        super().__init__(ours)

    @classmethod
    async def open(cls, tunnel: Tunnel, port: int, credentials: Credentials) -> Self:
        """Returns a relay that has reached the VM or has failed, so that its wait is no part of the SSH login's."""
        relay = cls(tunnel, port, credentials)
        try:
            with anyio.move_on_after(OPEN_SECONDS):
                await relay._settled.wait()
        except BaseException:
            await relay.close_and_explain()
            raise
        if not relay._settled.is_set():
            relay._said = f"IAP opened no tunnel within {span(OPEN_SECONDS)}; {_FIREWALL}"
            relay._task.cancel()
        return relay

    async def _carry(self) -> None:
        try:
            async with connect(
                self._url,
                origin=Origin("bot:iap-tunneler"),
                subprotocols=[Subprotocol("relay.tunnel.cloudproxy.app")],
                additional_headers=dict(await self._credentials.headers(renew=False)),
                user_agent_header="gpu-watchdog",
                compression=None,
                ping_interval=None,  # SSH has keepalives of its own.
                open_timeout=None,
                close_timeout=0.2,
            ) as proxy:
                await self._exchange(proxy)
        except ConnectionClosed as error:
            code = error.rcvd.code if error.rcvd else 1006
            self._said = _CLOSE_CODES.get(code, f"IAP closed the tunnel with code {code}")
        except InvalidStatus as error:
            status = error.response.status_code
            self._said = _NOT_ALLOWED if status in (401, 403) else f"IAP answered {status}"
        except (OSError, ValueError, WebSocketException, WatchdogError, struct.error) as error:
            self._said = f"the IAP tunnel failed ({error})"
        finally:
            self._theirs.close()
            self._settled.set()

    async def _exchange(self, proxy: ClientConnection) -> None:
        loop, received = asyncio.get_running_loop(), 0
        sending: asyncio.Task[None] | None = None
        try:
            while True:
                frame = await proxy.recv(decode=False)
                (tag,) = struct.unpack_from(">H", frame)
                if tag == _CONNECTED and not sending:
                    sending = asyncio.create_task(self._send(proxy))
                    self._settled.set()
                elif tag == _DATA:
                    data = frame[6 : 6 + struct.unpack_from(">I", frame, 2)[0]]
                    await loop.sock_sendall(self._theirs, data)
                    received += len(data)
                    await proxy.send(struct.pack(">HQ", _ACK, received))
        finally:
            if sending:
                sending.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([sending])

    async def _send(self, proxy: ClientConnection) -> None:
        with contextlib.suppress(OSError, ConnectionClosed):
            while data := await asyncio.get_running_loop().sock_recv(self._theirs, _LARGEST_FRAME):
                await proxy.send(struct.pack(">HI", _DATA, len(data)) + data)
