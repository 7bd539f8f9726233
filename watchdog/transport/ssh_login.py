"""One attempt to log in over SSH, with each way of failing put into words."""

import errno
import os
import socket
from typing import Any

import anyio
import asyncssh

from watchdog.model import Barrier, Endpoint
from watchdog.text import span
from watchdog.transport.host_keys import Pins, TrustedKeys
from watchdog.transport.relay import Relay
from watchdog.transport.ssh_config import Login
from watchdog.transport.stream import Unreachable

# A login takes a second or two, even through a bastion.
CONNECT_SECONDS = 15

_ALWAYS: dict[str, Any] = {
    # A dead peer is noticed within two minutes, and NAT gateways keep the connection.
    "keepalive_interval": 30,
    "keepalive_count_max": 3,
    # Whatever the ssh config says: nothing is forwarded, and nobody is prompted.
    "agent_forwarding": False,
    "x11_forwarding": False,
    "request_pty": False,
    "password_auth": False,
    "kbdint_auth": False,
    "gss_delegate_creds": False,
    "proxy_command": None,
    "x509_trusted_certs": None,
}


class NoRoute(Unreachable):
    """Nothing answered at one of an endpoint's addresses, so another is worth a try."""


class KeyChanged(Unreachable):
    """A host showed a key other than the one that is trusted for it."""


class _Client(asyncssh.SSHClient):
    """asyncssh's callbacks for one login, which trust a host key on first use and keep the banner."""

    def __init__(self, trust: TrustedKeys) -> None:
        self._trust = trust
        self.offered: asyncssh.SSHKey | None = None
        self.banner = ""
        self.relay: Relay | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        """Accepts a host's first key. asyncssh asks of every untrusted key, changed ones as well as new ones."""
        if self._trust.first_use and self.offered is None:
            self.offered = key
        return self._trust.first_use and key == self.offered

    def connection_lost(self, exc: Exception | None) -> None:
        if self.relay:
            self.relay.end()

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg


async def log_in(
    endpoint: Endpoint,
    login: Login,
    trust: TrustedKeys,
    pins: Pins,
    *,
    tunnel: asyncssh.SSHClientConnection | None,
    relay: Relay | None,
) -> asyncssh.SSHClientConnection:
    client = _Client(trust)
    client.relay = relay
    seconds = min(endpoint.ssh.timeout, CONNECT_SECONDS)
    try:
        with anyio.fail_after(seconds):
            connection = await asyncssh.connect(
                login.alias,
                login.port,
                username=login.user,
                tunnel=tunnel,
                sock=relay.socket if relay else None,
                client_factory=lambda: client,
                **_ALWAYS | login.options | trust.options,
            )
    except BaseException as error:
        said = await relay.close_and_explain() if relay else ""
        if isinstance(error, OSError | asyncssh.Error | ValueError):
            raise _explain(error, login, trust, client.banner, said, seconds) from None
        raise
    if client.offered:
        try:
            await pins.set_pin(trust.identity, endpoint.name, client.offered.export_public_key().decode())
        except BaseException:
            connection.abort()
            raise
    return connection


def _explain(
    error: Exception, login: Login, trust: TrustedKeys, banner: str, said: str, seconds: float
) -> Unreachable:
    where = f"{login.host}:{login.port}"
    if isinstance(error, asyncssh.HostKeyNotVerifiable) or "host key" in str(error).lower():
        return KeyChanged(f"the host key of {where} has changed, so the login was refused. {trust.fix}")
    if "pam_slurm_adopt" in banner:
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
        return Unreachable(
            f"{where} refused the SSH key for user {login.user}. Check user and key_file under [ssh], "
            "and that the machine has the public key.",
            refused=True,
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
