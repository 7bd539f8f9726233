"""One SSH connection per endpoint, kept open. Login nodes and bastions are shared by all behind them."""

import contextlib
import shlex
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import asyncssh
import structlog

from watchdog import blocking
from watchdog.model import Barrier, Endpoint, Route
from watchdog.transport import openssh
from watchdog.transport.backoff import Backoff
from watchdog.transport.host_keys import KeyChanged, Pins, trust_for
from watchdog.transport.http import Credentials
from watchdog.transport.openssh import OpenSsh
from watchdog.transport.relay import PassedSocket, ProxyCommand, Relay, user_shell
from watchdog.transport.ssh_config import Login, resolve
from watchdog.transport.ssh_keywords import KeywordReader
from watchdog.transport.ssh_login import NoRoute, log_in
from watchdog.transport.ssh_stream import SshStream
from watchdog.transport.stream import Unreachable

log = structlog.get_logger()

# Key exchange is the costly part of a connection, and this many keep one core busy.
PARALLEL_LOGINS = 32
# pam_faillock locks an account after three failures in 15 minutes.
AFTER_REFUSAL = 15 * 60
# A node refuses a key well within this long. One that takes longer is dead, and is not waited for.
FIRST_LOGIN_SECONDS = 5


@dataclass
class _Link:
    """The SSH connection to one endpoint, with its back-off and how it was last reached."""

    backoff: Backoff
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    connection: asyncssh.SSHClientConnection | None = None
    login: Login | None = None
    route: Route | None = None
    """The way in that last worked."""
    gateway: Endpoint | None = None


@dataclass
class _Cluster:
    """The login state of the nodes behind one login node, whose refusals could lock their shared account."""

    backoff: Backoff
    first_login: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1))
    admitted: bool = False


class Connections:
    """The built-in SSH client's connections: one for each endpoint, made when it is first needed."""

    def __init__(self, pins: Pins, first_wait: float, system: OpenSsh) -> None:
        self._system = system
        self.reader = KeywordReader()
        self._clusters: dict[Endpoint, _Cluster] = {}
        self._iap_credentials: dict[str | None, Credentials] = {}
        self._pins = pins
        self._first_wait = first_wait
        self._links: dict[Endpoint, _Link] = {}
        self._logins = anyio.Semaphore(PARALLEL_LOGINS)
        # Dead hosts wait out their time limits in a queue of their own.
        self._retries = anyio.Semaphore(PARALLEL_LOGINS)

    async def open(self, endpoint: Endpoint, argv: Sequence[str]) -> SshStream:
        connection = (await self._connect(endpoint, ())).connection
        assert connection
        stream = SshStream()
        try:
            with anyio.fail_after(endpoint.ssh.timeout):
                await connection.create_session(lambda: stream, shlex.join(argv), encoding=None)
        except (OSError, asyncssh.Error) as error:
            if not isinstance(error, asyncssh.ChannelOpenError):
                connection.abort()
            raise Unreachable(
                f"{endpoint.name} opened no SSH session: {str(error) or 'no answer'}."
            ) from None
        return stream

    def reset_backoff(self, first_wait: float) -> None:
        self._first_wait = first_wait
        self._iap_credentials.clear()
        self._clusters.clear()
        self.reader = KeywordReader()
        blocking.start_afresh()
        for link in self._links.values():
            link.backoff = Backoff(first_wait)

    def disconnect(self, endpoint: Endpoint) -> None:
        """Closes an endpoint's connection and resets its back-off, so that the next request logs in again."""
        if link := self._links.get(endpoint):
            link.backoff.succeeded()
            if link.connection:
                link.connection.close()
            link.connection = None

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
                    async with self._cluster_turn(endpoint.via) if endpoint.via else contextlib.nullcontext():
                        await self._try_routes(endpoint, link, (*waiting, endpoint))
                except Unreachable as error:
                    # A failed gateway backs off by itself. A new cloud machine refuses keys while it boots.
                    if isinstance(error, KeyChanged) and str(error) != link.backoff.reason:
                        log.warning("host key changed", host=endpoint.name, detail=str(error))
                    if not error.barrier or error.refused:
                        link.backoff.failed(error, AFTER_REFUSAL * (error.refused and not endpoint.identity))
                    raise
                link.backoff.succeeded()
        return link

    @contextlib.asynccontextmanager
    async def _cluster_turn(self, via: Endpoint) -> AsyncIterator[None]:
        """Lets a cluster's nodes log in one at a time until one accepts the key. A refusal holds for all."""
        cluster = self._clusters.setdefault(via, _Cluster(Backoff(self._first_wait)))
        async with contextlib.AsyncExitStack() as turn:
            with anyio.move_on_after(0 if cluster.admitted else FIRST_LOGIN_SECONDS):
                await turn.enter_async_context(cluster.first_login)
            if cluster.admitted:
                await turn.aclose()
            else:
                cluster.backoff.check()
            try:
                yield
            except Unreachable as error:
                if error.refused and not error.barrier and not cluster.admitted:
                    shared = Unreachable(f"node {error}", Barrier("gateway", via.name))
                    cluster.backoff.failed(shared, AFTER_REFUSAL)
                    raise shared from None
                raise
            cluster.admitted = True

    async def _try_routes(self, endpoint: Endpoint, link: _Link, waiting: tuple[Endpoint, ...]) -> None:
        behind = await self._login_of(endpoint.via, waiting) if endpoint.via else None
        routes = sorted(endpoint.routes or [Route(str(endpoint.host))], key=lambda route: route != link.route)
        failures: dict[str, Unreachable] = {}
        for route in routes:
            login = await resolve(self.reader, endpoint, route, behind)
            trust = await trust_for(endpoint, login, self._pins)
            if (route.guess and trust.first_use) or route.address in failures:
                continue
            tunnel = await self._tunnel(link, login, waiting)
            try:
                async with self._retries if link.backoff.reason else self._logins:
                    relay = None if tunnel else await self._relay(route, login)
                    link.connection = await log_in(
                        endpoint, login, trust, self._pins, tunnel=tunnel, relay=relay
                    )
            except (NoRoute, KeyChanged) as error:
                if isinstance(error, NoRoute):
                    failures[route.address] = error
                elif route.guess:
                    failures[route.address] = NoRoute(f"Another machine answers at {route.address}.")
                else:
                    raise
            else:
                link.login, link.route = login, route
                return
        raise NoRoute(" ".join(dict.fromkeys(map(str, failures.values()))))

    async def _relay(self, route: Route, login: Login) -> Relay | None:
        if tunnel := route.tunnel:
            from watchdog.transport import iap
            from watchdog.transport.google_auth import GoogleCredentials

            file = tunnel.credentials_file
            if file not in self._iap_credentials:
                self._iap_credentials[file] = GoogleCredentials(Path(file) if file else None, [iap.SCOPE])
            return await iap.IapRelay.open(tunnel, login.port, self._iap_credentials[file])
        if login.gateway:
            return await ProxyCommand.start(
                await self._system.forwarder(login.gateway, login.host, login.port)
            )
        if login.proxy_command:
            relay = PassedSocket if login.keywords.is_on("proxyusefdpass") else ProxyCommand
            return await relay.start([user_shell(), "-c", f"exec {login.proxy_command}"])
        return None

    async def _tunnel(
        self, link: _Link, login: Login, waiting: tuple[Endpoint, ...]
    ) -> asyncssh.SSHClientConnection | None:
        """Returns the connection to a login's gateway, if it has one that the built-in client reaches."""
        link.gateway, as_ssh = login.gateway, login.gateway_as_ssh
        if not link.gateway or openssh.applies(link.gateway):
            return None
        if as_ssh and not self.is_connected(as_ssh):
            try:
                return (await self._connect(link.gateway, waiting)).connection
            except Unreachable as error:
                if not error.refused:
                    raise _behind(link.gateway, error) from None
        link.gateway = as_ssh or link.gateway
        return (await self._gateway(link.gateway, waiting)).connection

    async def _login_of(self, via: Endpoint, waiting: tuple[Endpoint, ...]) -> Login | None:
        if openssh.applies(via):
            return await resolve(self.reader, via, Route(str(via.host)), None)
        return (await self._gateway(via, waiting)).login

    async def _gateway(self, gateway: Endpoint, waiting: tuple[Endpoint, ...]) -> _Link:
        try:
            return await self._connect(gateway, waiting)
        except Unreachable as error:
            raise _behind(gateway, error) from None


def _behind(gateway: Endpoint, error: Unreachable) -> Unreachable:
    """Returns a gateway's failure as the machines behind it report it."""
    if error.barrier:
        return error
    return Unreachable(f"via {gateway.name}: {error}", Barrier("gateway", gateway.name))
