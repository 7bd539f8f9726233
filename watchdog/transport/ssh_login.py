"""One attempt to log in over SSH, with each way of failing put into words."""

import contextlib
import errno
import os
import socket
from collections.abc import Iterator
from typing import Any

import anyio
import asyncssh

from watchdog.errors import WatchdogError
from watchdog.model import Barrier, Endpoint
from watchdog.text import clean, span
from watchdog.transport.client_keys import ClientKeys, client_keys
from watchdog.transport.host_keys import Pins, TrustedKeys
from watchdog.transport.known_hosts import HostKey
from watchdog.transport.relay import Relay
from watchdog.transport.ssh_config import Login
from watchdog.transport.ssh_keywords import local_user
from watchdog.transport.ssh_options import connect_options
from watchdog.transport.stream import Unreachable

# A login takes a second or two, even through a bastion.
CONNECT_SECONDS = 15

_ALWAYS: dict[str, Any] = {
    # Whatever the ssh config says: nothing is forwarded, and nobody is prompted.
    "agent_forwarding": False,
    "x11_forwarding": False,
    "request_pty": False,
    "password_auth": False,
    "kbdint_auth": False,
    "gss_delegate_creds": False,
    "gss_kex": False,
    # asyncssh reads no file, where it could hang or differ from ssh. `_Client` sees to all keys.
    "config": None,
    "client_keys": None,
    "known_hosts": None,
    "x509_trusted_certs": None,
    "x509_trusted_cert_paths": [],
}


class NoRoute(Unreachable):
    """Nothing answered at one of an endpoint's addresses, so another is worth a try."""


class _Client(asyncssh.SSHClient):
    """asyncssh's callbacks for one login, which check the host key, offer our keys and keep the banner."""

    def __init__(self, trust: TrustedKeys, relay: Relay | None) -> None:
        self._trust, self._relay = trust, relay
        self._shown: HostKey | None = None
        self._checked = self._offered = False
        self.keys = ClientKeys([], None, {})
        self.to_pin: asyncssh.SSHKey | None = None
        self.refusal: WatchdogError | None = None
        self.banner = ""

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self._connection = conn
        # No callback gets a host's certificate. Should this method go, the plain key is still checked.
        if validate := getattr(conn, "validate_server_host_key", None):

            def validate_and_check(data: bytes, *more: Any) -> Any:
                key = validate(data, *more)
                self._shown = HostKey.decode(data)
                with self._refusing():
                    self._trust.check_at_once(self._shown)
                return key

            conn.validate_server_host_key = validate_and_check  # type: ignore[method-assign, assignment]

    async def check_host_key(self) -> None:
        if not self._checked:
            key = self._connection.get_server_host_key()
            assert key
            address = (self._connection.get_extra_info("peername") or [""])[0]
            if await self._trust.check(self._shown or HostKey(key), address):
                self.to_pin = key
            self._checked = True

    async def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair] | None:
        """Offers our keys, once, to a host whose own key has passed."""
        if self._offered:
            return None
        self._offered = True
        with self._refusing():
            await self.check_host_key()
        # A key that was added with `ssh-add -h` signs only for a session that its agent was told of.
        if self.keys.agent and (bind := getattr(self._connection, "_bind_agent", None)):
            await bind(self.keys.agent)
        return self.keys.pairs

    def connection_lost(self, exc: Exception | None) -> None:
        if self._relay:
            self._relay.end()

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        """Keeps our reason, and ends the login with the error that asyncssh expects."""
        try:
            yield
        except WatchdogError as error:
            self.refusal = error
            raise asyncssh.HostKeyNotVerifiable("Host key verification failed") from None


async def log_in(
    endpoint: Endpoint,
    login: Login,
    trust: TrustedKeys,
    pins: Pins,
    *,
    tunnel: asyncssh.SSHClientConnection | None,
    relay: Relay | None,
) -> asyncssh.SSHClientConnection:
    client = _Client(trust, relay)
    seconds = min(endpoint.ssh.timeout, CONNECT_SECONDS)
    # The ssh config can allow a slow way in more time.
    seconds = min(endpoint.ssh.timeout, max(seconds, int(login.keywords.one("connecttimeout") or 0)))
    local_user()
    try:
        async with client_keys(login, endpoint.ssh) as client.keys:
            with anyio.fail_after(seconds):
                connection = await asyncssh.connect(
                    login.host,
                    login.port,
                    username=login.user,
                    tunnel=tunnel,
                    sock=await relay.opened() if relay else None,
                    client_factory=lambda: client,
                    server_host_key_algs=trust.algorithms,
                    **_ALWAYS | connect_options(login.keywords),
                )
    except BaseException as error:
        said = await relay.close_and_explain() if relay else ""
        if isinstance(error, OSError | asyncssh.Error | ValueError):
            raise client.refusal or _explain(error, login, client, said, seconds) from None
        raise
    try:
        await client.check_host_key()  # A host can let us in without asking for a key.
        if client.to_pin:
            await pins.set_pin(trust.identity, endpoint.name, client.to_pin.export_public_key().decode())
    except BaseException:
        connection.abort()
        raise
    return connection


def _explain(error: Exception, login: Login, client: _Client, said: str, seconds: float) -> Unreachable:
    where = f"{login.host}:{login.port}"
    if "pam_slurm_adopt" in client.banner:
        return Unreachable(
            f"{login.host} admits only logins that have a job on it.", Barrier("adopted"), refused=True
        )
    if (
        login.gateway
        and (getattr(error, "code", None) == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED)
        and isinstance(error, asyncssh.ChannelOpenError)
    ):
        name = login.gateway.name
        return Unreachable(
            f"{name} does not forward connections. Allow port-forwarding for this key.",
            Barrier("gateway", name),
        )
    if isinstance(error, asyncssh.PermissionDenied) or "too many authentication" in str(error).lower():
        passed_over = "".join(
            f" {file} was not tried: {why}, and ssh-agent does not hold it."
            for file, why in client.keys.unusable.items()
        )
        return Unreachable(
            f"{where} refused the SSH key for user {login.user}. Check user and key_file under [ssh], "
            f"and that the machine has the public key.{passed_over}",
            refused=True,
        )
    if isinstance(error, asyncssh.KeyExchangeFailed):
        return NoRoute(
            f"SSH to {where} failed: {clean(str(error), 300)}. Check the algorithms in the ssh config."
        )
    if isinstance(error, TimeoutError):
        why = f"no answer within {span(seconds)}"
    elif isinstance(error, socket.gaierror):
        why = "the name is not known"
    elif getattr(error, "errno", None) == errno.EMFILE:
        return Unreachable("the daemon has run out of open files. Raise LimitNOFILE, or `ulimit -n`.")
    elif isinstance(error, OSError) and error.errno:
        why = os.strerror(error.errno).lower()
    else:
        why = str(error) or type(error).__name__
    if said:
        return NoRoute(f"SSH to {where} failed: {said.rstrip('.')}.")
    return NoRoute(f"SSH to {where} failed: {why}. Check that sshd runs and the firewall lets us in.")
