"""Where a machine is, and how to log in to it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class SshOptions:
    """How to log in. `None` leaves a choice to the ssh config file."""

    user: str | None = None
    port: int | None = None
    key_file: str | None = None
    known_hosts: str | None = None
    config_file: str | None = None
    jump: str | None = None
    timeout: float = 45.0
    client: Literal["builtin", "openssh"] = "builtin"


@dataclass(frozen=True)
class Tunnel:
    """A way to a VM through Google's Identity-Aware Proxy."""

    url: str
    project: str
    zone: str
    instance: str
    interface: str
    credentials_file: str | None


@dataclass(frozen=True)
class Route:
    """One way to a machine."""

    address: str
    tunnel: Tunnel | None = None
    guess: bool = False
    """Another machine may have this address, so it is used only once the host key is known."""


@dataclass(frozen=True)
class Endpoint:
    """A machine that the probe runs on. Equal endpoints share one connection."""

    name: str
    """What a person calls it, and gives to `forget-key`."""
    host: str | None
    """An address or an ssh config alias; `None` is the control host itself."""
    ssh: SshOptions = field(default=SshOptions(), hash=False)
    via: "Endpoint | None" = field(default=None, hash=False)
    """The login node in front of it."""
    routes: tuple[Route, ...] = field(default=(), hash=False)
    """The ways to try, in order, when there is more to it than `host`."""
    identity: str | None = None
    """On a cloud, where addresses get reused: what its host key is pinned on."""
    host_keys: tuple[str, ...] = ()
    """The host keys that its provider publishes."""
