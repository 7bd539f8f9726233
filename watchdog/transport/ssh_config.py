"""Works out how to log in to an endpoint, from our options and the user's ssh config. It blocks on files."""

import functools
import getpass
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import asyncssh
from asyncssh.config import SSHClientConfig

from watchdog.config.values import parse_target
from watchdog.model import Endpoint, Route, SshOptions
from watchdog.transport.stream import Unreachable

# OpenSSH's own, then those that gcloud and runpodctl make.
_USUAL_KEYS = (
    "~/.ssh/id_ed25519",
    "~/.ssh/id_ecdsa",
    "~/.ssh/id_rsa",
    "~/.ssh/google_compute_engine",
    "~/.runpod/ssh/RunPod-Key-Go",
)
# asyncssh would choose ChaCha20, which costs it several times as much for each packet.
_CHEAP_CIPHERS: dict[str, Any] = {"encryption_algs": "^aes256-gcm@openssh.com,aes128-gcm@openssh.com"}
_USUAL_KNOWN_HOSTS = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2")


@dataclass(frozen=True)
class Login:
    """The settings of one SSH login, from our config and the user's ssh config together."""

    alias: str
    host: str
    port: int
    user: str
    key_host: str
    """The name that its host key is listed under."""
    identity_files: tuple[Path, ...]
    known_hosts: tuple[Path, ...]
    gateway: Endpoint | None
    proxy_command: str | None
    options: dict[str, Any]
    """The arguments for `asyncssh.connect` that choose the config file and the keys."""


def resolve(endpoint: Endpoint, route: Route, behind: Login | None) -> Login:
    """Returns the settings for a login. A node's user and keys default to those of the login node `behind`."""
    ssh, address = endpoint.ssh, route.address
    config = _config_for(address, ssh)
    host = config.get("Hostname", address)
    port = ssh.port or config.get("Port", 22)
    named = [ssh.key_file] if ssh.key_file else config.get("IdentityFile")
    files = tuple(map(_home, named or (behind.identity_files if behind else _USUAL_KEYS)))
    user_files = (
        [ssh.known_hosts] if ssh.known_hosts else config.get("UserKnownHostsFile", _USUAL_KNOWN_HOSTS)
    )
    gateway = endpoint.via or _gateway(ssh.jump or config.get("ProxyJump"), ssh, address, port)
    return Login(
        alias=address,
        host=host,
        port=port,
        user=ssh.user or config.get("User") or (behind.user if behind else _local_user()),
        key_host=config.get("HostKeyAlias") or host,
        identity_files=files,
        known_hosts=tuple(
            map(_home, [*user_files, *config.get("GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts"])])
        ),
        gateway=None if route.tunnel else gateway,
        proxy_command=None if gateway else config.get("ProxyCommand"),
        options=({} if config.get("Ciphers") else _CHEAP_CIPHERS)
        | {"config": _config_files(ssh), **_keys(files, ssh, only=bool(config.get("IdentitiesOnly")))},
    )


def _home(path: str | Path) -> Path:
    return Path(os.path.expanduser(str(path).replace("%d", "~")))  # noqa: PTH111 (it never raises)


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container can run as a user that has no name and no home, and asyncssh insists on both.
        os.environ.setdefault("HOME", "/")
        return os.environ.setdefault("LOGNAME", "gpu-watchdog")


def _config_files(ssh: SshOptions) -> list[str]:
    usual = _home("~/.ssh/config")
    return [ssh.config_file] if ssh.config_file else [str(usual)] if os.access(usual, os.R_OK) else []


def _config_for(address: str, ssh: SshOptions) -> Any:
    files, user, port = _config_files(ssh), ssh.user or (), ssh.port or ()
    try:
        config = SSHClientConfig.load(None, files, False, False, False, _local_user(), user, address, port)
        if config.has_match_final():
            config = SSHClientConfig.load(None, files, False, False, True, _local_user(), user, address, port)
    except (OSError, ValueError) as error:
        raise Unreachable(
            f"the ssh config cannot be read: {error}. Fix it, or name another in config_file."
        ) from None
    return config


def _gateway(jump: str | None, ssh: SshOptions, address: str, port: int) -> Endpoint | None:
    if not jump:
        return None
    earlier, _, last = jump.rpartition(",")
    try:
        user, host, its_port = parse_target(last)
    except ValueError as error:
        raise Unreachable(f"ProxyJump {last} {error}") from None
    if host == address and its_port in (None, port):
        return None  # A jump that is set for every host also matches the bastion.
    options = replace(ssh, user=user, port=its_port, jump=earlier or None)
    if not user and not _config_for(host, options).get("User"):
        options = replace(options, user=ssh.user)
    return Endpoint(host, host, options)


def _keys(files: tuple[Path, ...], ssh: SshOptions, *, only: bool) -> dict[str, Any]:
    """Returns asyncssh's key options. Keys that can be read are used directly; the agent signs with the others."""
    private: list[object] = []
    public: list[str] = []
    for file in files:
        if key := _private_key(file, required=bool(ssh.key_file)):
            certificate = Path(f"{file}-cert.pub")
            private.append((key, str(certificate)) if os.access(certificate, os.R_OK) else key)
        elif os.access(half := f"{str(file).removesuffix('.pub')}.pub", os.R_OK):
            public.append(half)
    options: dict[str, Any] = {"client_keys": private, "ignore_encrypted": True, "agent_identities": None}
    if only or ssh.key_file:
        options |= {"agent_identities": public} if public else {"agent_path": None}
    return options


def _private_key(file: Path, *, required: bool) -> asyncssh.SSHKey | None:
    try:
        return _read_key(file, file.stat().st_mtime_ns)
    except (OSError, ValueError) as error:
        if not required or ("SSH_AUTH_SOCK" in os.environ and os.access(f"{file}.pub", os.R_OK)):
            return None
        why = getattr(error, "strerror", None) or error
        raise Unreachable(
            f"the key {file} cannot be used ({why}). key_file needs a private key with no passphrase, "
            "or one that is loaded in ssh-agent."
        ) from None


@functools.lru_cache(maxsize=64)
def _read_key(file: Path, _changed: int) -> asyncssh.SSHKey:
    return asyncssh.read_private_key(file)
