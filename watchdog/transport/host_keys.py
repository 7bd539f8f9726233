"""Which host key an endpoint must show.

On a cloud: the keys that the provider publishes, else the pin on its identity. Elsewhere: what ssh knows,
else the pin on its address. With none of those, the first key that lets us log in becomes the pin.
A revoked key is refused everywhere.
"""

import contextlib
import copy
import shlex
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Protocol

import asyncssh
from asyncssh import SSHKey
from asyncssh.public_key import CERT_TYPE_HOST

from watchdog.model import Endpoint
from watchdog.transport import known_hosts, ssh_files
from watchdog.transport.known_hosts import HostKey, Lines
from watchdog.transport.ssh_config import Login
from watchdog.transport.ssh_options import host_key_algorithms, without_certificate
from watchdog.transport.stream import Unreachable


class Pins(Protocol):
    """Storage for pinned host keys: the key that each machine showed at the first login."""

    async def pin(self, identity: str) -> str | None: ...

    async def set_pin(self, identity: str, name: str, key: str) -> None: ...


class KeyChanged(Unreachable):
    """A host showed a key other than the one that is trusted for it, or one that is revoked."""


@dataclass(frozen=True)
class TrustedKeys:
    """All that is known of one endpoint's host key."""

    endpoint: Endpoint
    login: Login
    identity: str
    """What its pin is stored under."""
    published: list[SSHKey]
    pinned: SSHKey | None
    listed: Lines
    on_port_22: Lines
    """As in ssh, the lines for port 22 can vouch for a key on another port, but cannot rule one out."""

    @property
    def first_use(self) -> bool:
        return not self._expected and not self.listed.authorities

    @property
    def algorithms(self) -> list[str]:
        """The host key algorithms to ask for. A host has several keys, and those that we know come first."""
        known = {
            name.decode() for key in self._expected or self.on_port_22.keys for name in key.sig_algorithms
        }
        by_authority = bool(self.listed.authorities or self.on_port_22.authorities)

        def unknown(algorithm: str) -> bool:
            plain = without_certificate(algorithm)
            return plain not in known and not (by_authority and plain != algorithm)

        return sorted(host_key_algorithms(self.login.keywords), key=unknown)

    def check_at_once(self, shown: HostKey) -> None:
        """Raises KeyChanged if a key can be refused without running a program."""
        if not self.login.keywords.one("knownhostscommand"):
            self._judge(shown)

    async def check(self, shown: HostKey, address: str) -> bool:
        """Raises KeyChanged unless the key that `address` showed is acceptable. Returns whether to pin it."""
        login, ssh = self.login, self.endpoint.ssh
        if await known_hosts.is_in_revoked_keys(shown, login, ssh):
            raise self._revoked(str(login.revoked_keys))
        if not self.endpoint.identity and not self._certified(shown, self.listed):
            there = await known_hosts.look_up_address(login, ssh, address)
            if there.keys and shown.key not in there.keys:
                place = next(iter(there.keys.values()))
                raise self._changed(f"CheckHostIP is on: update the line for {address} in {place}.")
        if login.keywords.one("knownhostscommand"):
            listed, on_port_22 = await _look_up(self.endpoint, login, shown)
            return replace(self, listed=listed, on_port_22=on_port_22)._judge(shown)
        return self._judge(shown)

    @property
    def _expected(self) -> list[SSHKey]:
        return self.published or list(self.listed.keys) or ([self.pinned] if self.pinned else [])

    def _judge(self, shown: HostKey) -> bool:
        revoked = self.on_port_22.revoked | self.listed.revoked
        for key in revoked.keys() & shown.revocable:
            raise self._revoked(revoked[key])
        if self.published:
            if shown.key in self.published:
                return False
            raise self._changed(
                "It is not a key that the provider publishes for this machine; check the machine in its console."
            )
        if shown.key in self.listed.keys or self._certified(shown, self.listed):
            return False
        for place in self.listed.keys.values():
            raise self._changed(f"If the machine was reinstalled, update its line in {place}.")
        if self._certified(shown, self.on_port_22):
            return False
        if shown.key in self.on_port_22.keys:
            return shown.key != self.pinned
        takes_new_hosts = self.login.keywords.one("stricthostkeychecking") in ("false", "no", "accept-new")
        if self.listed.authorities and not takes_new_hosts:
            raise KeyChanged(
                f"the host key of {self._where} has no valid certificate from its authority in "
                f"{next(iter(self.listed.authorities.values()))}, so the login was refused. "
                "Renew the certificate, or list the key itself there."
            )
        if self.pinned and shown.key != self.pinned:
            name = shlex.quote(self.endpoint.name)
            raise self._changed(f"If the machine was reinstalled, run: gpu-watchdog forget-key {name}")
        return not self.pinned

    def _certified(self, shown: HostKey, lines: Lines) -> bool:
        if not shown.certificate or shown.certificate.signing_key not in lines.authorities:
            return False
        certificate = copy.copy(shown.certificate)
        # To ssh, a certificate that names no host is good for all.
        certificate.principals = certificate.principals or ["*"]
        with contextlib.suppress(ValueError):
            certificate.validate(CERT_TYPE_HOST, None)
            return any(fnmatchcase(self.login.key_host.lower(), glob) for glob in certificate.principals)
        return False

    @property
    def _where(self) -> str:
        return f"{self.login.host}:{self.login.port}"

    def _changed(self, fix: str) -> KeyChanged:
        return KeyChanged(f"the host key of {self._where} has changed, so the login was refused. {fix}")

    def _revoked(self, place: str) -> KeyChanged:
        return KeyChanged(
            f"the host key of {self._where} is revoked in {place}, so the login was refused. "
            "Give the machine a new host key."
        )


async def trust_for(endpoint: Endpoint, login: Login, pins: Pins) -> TrustedKeys:
    published = [key for line in endpoint.host_keys if (key := _public_key(line))]
    # Two clusters can each have a node01.
    identity = endpoint.identity or _path_to(login.gateway) + f"{login.key_host}:{login.port}"
    if login.revoked_keys:
        # A dead file shows here by its name. During the login it would look like a host that does not answer.
        await ssh_files.read(login.revoked_keys, bytes, endpoint.ssh)
    pinned = None if published else await pins.pin(identity)
    key = asyncssh.import_public_key(pinned) if pinned else None
    return TrustedKeys(endpoint, login, identity, published, key, *await _look_up(endpoint, login, None))


async def _look_up(endpoint: Endpoint, login: Login, shown: HostKey | None) -> tuple[Lines, Lines]:
    on_cloud = bool(endpoint.identity)
    listed, on_port_22 = await known_hosts.look_up(login, endpoint.ssh, shown, run=not on_cloud)
    if on_cloud:
        # A line for this address may be about the machine that had it before.
        return Lines(revoked=on_port_22.revoked | listed.revoked), Lines()
    return listed, on_port_22


def _path_to(gateway: Endpoint | None) -> str:
    return f"{_path_to(gateway.via)}{gateway.host}>" if gateway else ""


def _public_key(line: str) -> SSHKey | None:
    try:
        return asyncssh.import_public_key(line)
    except ValueError:
        return None
