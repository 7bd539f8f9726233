"""Which host key an endpoint must show.

On a cloud: the keys that the provider publishes, else the pin on its identity. Elsewhere: known_hosts,
else the pin on its address. With none of those, the first key that lets us log in becomes the pin.
"""

import contextlib
import functools
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import anyio
import asyncssh
from asyncssh import SSHKey
from asyncssh.public_key import get_default_public_key_algs

from watchdog.model import Endpoint
from watchdog.transport.ssh_config import Login


class Pins(Protocol):
    """Storage for pinned host keys: the key that each machine showed at the first login."""

    async def pin(self, identity: str) -> str | None: ...

    async def set_pin(self, identity: str, name: str, key: str) -> None: ...


@dataclass
class TrustedKeys:
    """The host keys and certificate authorities that one SSH login accepts."""

    identity: str
    fix: str = ""
    """What to do when the host shows another key."""
    keys: list[SSHKey] = field(default_factory=list)
    authorities: list[SSHKey] = field(default_factory=list)
    revoked: list[SSHKey] = field(default_factory=list)
    also: list[SSHKey] = field(default_factory=list)
    """Keys that are good if shown, though the host may well have another."""

    @property
    def first_use(self) -> bool:
        return not self.keys and not self.authorities

    @property
    def options(self) -> dict[str, Any]:
        """The arguments for `asyncssh.connect`."""
        options: dict[str, Any] = {"known_hosts": (self.keys + self.also, self.authorities, self.revoked)}
        if self.first_use:
            # A certificate from an unknown authority could not be pinned, so ask for a plain key.
            options["server_host_key_algs"] = [name.decode() for name in get_default_public_key_algs()]
        return options


async def trust_for(endpoint: Endpoint, login: Login, pins: Pins) -> TrustedKeys:
    if published := [key for line in endpoint.host_keys if (key := _public_key(line))]:
        fix = (
            "It is not a key that the provider publishes for this machine; check the machine in its console."
        )
        return TrustedKeys("", fix, published)
    # Two clusters can each have a node01.
    trust = TrustedKeys(endpoint.identity or _path_to(login.gateway) + f"{login.key_host}:{login.port}")
    if not endpoint.identity:
        await anyio.to_thread.run_sync(_add_known_hosts, trust, login, abandon_on_cancel=True)
    if trust.first_use and (pinned := await pins.pin(trust.identity)):
        trust.keys.append(asyncssh.import_public_key(pinned))
        trust.fix = (
            f"If the machine was reinstalled, run: gpu-watchdog forget-key {shlex.quote(endpoint.name)}"
        )
    return trust


def _path_to(gateway: Endpoint | None) -> str:
    return f"{_path_to(gateway.via)}{gateway.host}>" if gateway else ""


def _public_key(line: str) -> SSHKey | None:
    try:
        return asyncssh.import_public_key(line)
    except ValueError:
        return None


def _add_known_hosts(trust: TrustedKeys, login: Login) -> None:
    port = None if login.port == 22 else login.port
    for file in login.known_hosts:
        try:
            listed = _read_known_hosts(file, file.stat().st_mtime_ns)
        except OSError:
            continue
        name = login.key_host.lower()
        keys, authorities, revoked, *_ = listed.match(f"[{name}]:{port}" if port else name, "", None)
        if keys or authorities:
            trust.fix = f"If the machine was reinstalled, update its line in {file}."
        elif port:
            # As in OpenSSH, the line for port 22 can vouch for a key but cannot rule one out.
            others, authorities, revoked, *_ = listed.match(name, "", port)
            trust.also += others
        trust.keys += keys
        trust.authorities += authorities
        trust.revoked += revoked


@functools.lru_cache(maxsize=16)
def _read_known_hosts(file: Path, _changed: int) -> asyncssh.SSHKnownHosts:
    listed = asyncssh.SSHKnownHosts()
    for line in file.read_text(errors="replace").splitlines():
        # OpenSSH skips a line that it cannot read; asyncssh would give up on the file.
        with contextlib.suppress(ValueError):
            listed.load(line)
    return listed
