"""One SSH connection per endpoint, kept open. Login nodes and bastions are shared by all behind them."""

import contextlib
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import anyio
import asyncssh
import structlog

from watchdog.model import Endpoint
from watchdog.transport.backoff import Backoff
from watchdog.transport.channel import CHUNK, Unreachable
from watchdog.transport.host_keys import Pins
from watchdog.transport.ssh_config import Login, resolve
from watchdog.transport.ssh_login import KeyChanged, NoRoute, log_in

log = structlog.get_logger()

# Key exchange is the costly part of a connection, and this many keep one core busy.
PARALLEL_LOGINS = 32
# pam_faillock locks an account after three failures in 15 minutes.
AFTER_REFUSAL = 15 * 60


class SshChannel:
    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._process = process

    async def send(self, data: bytes) -> None:
        # A closed channel shows as the end of its output.
        with contextlib.suppress(OSError, asyncssh.Error):
            self._process.stdin.write(data)

    async def receive(self) -> bytes:
        try:
            return await self._process.stdout.read(CHUNK)
        except (OSError, asyncssh.Error):
            return b""

    async def status(self) -> int | None:
        await self._process.wait_closed()
        return self._process.returncode

    def close(self) -> None:
        self._process.channel.abort()


@dataclass
class _Link:
    backoff: Backoff
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    connection: asyncssh.SSHClientConnection | None = None
    login: Login | None = None
    """The way in that last worked."""
    gateway: Endpoint | None = None


class Connections:
    def __init__(self, pins: Pins, first_wait: float) -> None:
        self._pins = pins
        self._first_wait = first_wait
        self._links: dict[Endpoint, _Link] = {}
        self._logins = anyio.Semaphore(PARALLEL_LOGINS)
        # Dead hosts wait out their time limits in a queue of their own.
        self._retries = anyio.Semaphore(PARALLEL_LOGINS)

    async def open(self, endpoint: Endpoint, argv: Sequence[str]) -> SshChannel:
        connection = (await self._connect(endpoint, ())).connection
        assert connection
        try:
            with anyio.fail_after(endpoint.ssh.timeout):
                process = await connection.create_process(
                    shlex.join(argv), encoding=None, stderr=asyncssh.STDOUT
                )
        except (OSError, asyncssh.Error) as error:
            if not isinstance(error, asyncssh.ChannelOpenError):
                connection.abort()
            raise Unreachable(
                f"{endpoint.name} opened no SSH session: {str(error) or 'no answer'}."
            ) from None
        return SshChannel(process)

    def try_afresh(self, first_wait: float) -> None:
        self._first_wait = first_wait
        for link in self._links.values():
            link.backoff = Backoff(first_wait)

    def is_connected(self, endpoint: Endpoint) -> bool:
        link = self._links.get(endpoint)
        return bool(link and link.connection and not link.connection.is_closed())

    def keep(self, endpoints: Collection[Endpoint]) -> None:
        needed: set[Endpoint] = set()
        for wanted in endpoints:
            hop: Endpoint | None = wanted
            while hop and hop not in needed:
                needed.add(hop)
                hop = hop.via or (self._links[hop].gateway if hop in self._links else None)
        for endpoint in self._links.keys() - needed:
            if connection := self._links.pop(endpoint).connection:
                connection.close()

    async def _connect(self, endpoint: Endpoint, waiting: tuple[Endpoint, ...]) -> _Link:
        if endpoint in waiting:
            raise Unreachable(f"the jump hosts of {waiting[0].name} form a loop. Check ProxyJump and jump.")
        link = self._links.setdefault(endpoint, _Link(Backoff(self._first_wait)))
        async with link.lock:
            if link.connection is None or link.connection.is_closed():
                link.backoff.check()
                try:
                    await self._try_addresses(endpoint, link, (*waiting, endpoint))
                except Unreachable as error:
                    # A failed gateway backs off by itself. A new cloud machine refuses keys while it boots.
                    if isinstance(error, KeyChanged) and str(error) != link.backoff.reason:
                        log.warning("host key changed", host=endpoint.name, detail=str(error))
                    if not error.gateway:
                        link.backoff.failed(error, AFTER_REFUSAL * (error.refused and not endpoint.identity))
                    raise
                link.backoff.succeeded()
        return link

    async def _try_addresses(self, endpoint: Endpoint, link: _Link, waiting: tuple[Endpoint, ...]) -> None:
        assert endpoint.host
        behind = (await self._gateway(endpoint.via, waiting)).login if endpoint.via else None
        addresses = [endpoint.host, *endpoint.fallbacks]
        addresses.sort(key=lambda address: not link.login or address != link.login.alias)
        failures = []
        for address in addresses:
            login = await anyio.to_thread.run_sync(resolve, endpoint, address, behind, abandon_on_cancel=True)
            link.gateway = login.gateway
            tunnel = (await self._gateway(login.gateway, waiting)).connection if login.gateway else None
            try:
                async with self._retries if link.backoff.reason else self._logins:
                    link.connection, link.login = await log_in(endpoint, login, tunnel, self._pins), login
            except NoRoute as error:
                failures.append(error)
            else:
                return
        raise failures[0]

    async def _gateway(self, gateway: Endpoint, waiting: tuple[Endpoint, ...]) -> _Link:
        try:
            return await self._connect(gateway, waiting)
        except Unreachable as error:
            if error.gateway:
                raise
            raise Unreachable(f"via {gateway.name}: {error}", gateway=gateway.name) from None
