"""Works out how to log in to an endpoint, from our options and the user's ssh config."""

import os
import re
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from watchdog.config.values import parse_target
from watchdog.model import Endpoint, Route, SshOptions
from watchdog.transport import ssh_files
from watchdog.transport.ssh_files import in_home
from watchdog.transport.ssh_keywords import KeywordReader, Keywords, account
from watchdog.transport.stream import Unreachable

# OpenSSH's own, then those that gcloud and runpodctl make.
_USUAL_KEYS = (
    "~/.ssh/id_ed25519",
    "~/.ssh/id_ecdsa",
    "~/.ssh/id_rsa",
    "~/.ssh/google_compute_engine",
    "~/.runpod/ssh/RunPod-Key-Go",
)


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
    certificate_files: tuple[Path, ...]
    agent: Path | None
    known_hosts: tuple[Path, ...]
    revoked_keys: Path | None
    gateway: Endpoint | None
    gateway_as_ssh: Endpoint | None
    """The same gateway under the user that ssh would take, if ours has the target's user instead."""
    proxy_command: str | None
    keywords: Keywords
    tokens: Mapping[str, str]
    """What each `%` token of the ssh config stands for."""


async def resolve(reader: KeywordReader, endpoint: Endpoint, route: Route, behind: Login | None) -> Login:
    """Returns the settings for a login. A node's user and keys default to those of the login node `behind`."""
    ssh, address = endpoint.ssh, route.address
    keywords = await reader.read(address, ssh, behind.user if behind else None)
    name, passwd_home = await account(ssh)
    tokens = _tokens(address, keywords, name)

    def paths(keyword: str) -> tuple[Path, ...]:
        named = (each for each in keywords.get(keyword, ()) if each.lower() != "none")
        return tuple(in_home(expand(each, tokens)) for each in named)

    usual = map(in_home, dict.fromkeys((*_USUAL_KEYS, *keywords.get("defaultidentityfile", ()))))
    if ssh.key_file:
        files: tuple[Path, ...] = (in_home(ssh.key_file),)
    elif "identityfile" in keywords:
        files = paths("identityfile")
    else:
        files = behind.identity_files if behind else tuple(usual)
    user_files = (
        [in_home(ssh.known_hosts)]
        if ssh.known_hosts
        else [each for file in _listed(keywords, "userknownhostsfile") for each in _homes(file, passwd_home)]
    )
    gateway, as_ssh = endpoint.via, None
    if not gateway and not route.tunnel:
        gateway, as_ssh = await _gateway(reader, ssh, keywords, tokens)
    command = None if gateway else keywords.one("proxycommand")
    inherits_agent = behind and "identityagent" not in keywords
    return Login(
        alias=address,
        host=tokens["h"],
        port=int(tokens["p"]),
        user=tokens["r"],
        key_host=keywords.one("hostkeyalias") or tokens["h"],
        identity_files=files,
        certificate_files=paths("certificatefile") or (behind.certificate_files if behind else ()),
        agent=behind.agent if behind and inherits_agent else await _agent(keywords, passwd_home, ssh),
        known_hosts=tuple(dict.fromkeys([*user_files, *_listed(keywords, "globalknownhostsfile")])),
        revoked_keys=next(iter(paths("revokedhostkeys")), None),
        gateway=None if route.tunnel else gateway,
        gateway_as_ssh=as_ssh,
        proxy_command=command and expand(command, tokens, variables=False),
        keywords=keywords,
        tokens=tokens,
    )


def expand(text: str, tokens: Mapping[str, str], *, variables: bool = True) -> str:
    """Fills in `%h`, `${NAME}` and the like, which `ssh -G` prints as they were written."""

    def value(found: re.Match[str]) -> str:
        its = tokens.get(found[0][1]) if found[0][0] == "%" else os.environ.get(found[0][2:-1])
        if its is None:
            raise Unreachable(f"the ssh config has {found[0]} in {text}, and that has no value here.")
        return its

    return re.sub(r"%.|\$\{[^}]*\}" if variables else "%.", value, text)


def _tokens(address: str, keywords: Keywords, local_user: str) -> dict[str, str]:
    here = socket.gethostname()
    return {
        "%": "%",
        "C": keywords.one("controlpath") or "",
        "d": str(in_home("~")),
        "h": keywords["hostname"][0],
        "i": str(os.getuid()),
        "j": keywords.one("proxyjump") or "",
        "k": keywords.one("hostkeyalias") or address,
        "L": here.partition(".")[0],
        "l": here,
        "n": address,
        "p": keywords["port"][0],
        "r": keywords["user"][0],
        "u": local_user,
    }


def _listed(keywords: Keywords, name: str) -> Iterable[Path]:
    """Returns the files that a list may name. ssh prints it unquoted, so any run of its words may be one."""
    for line in keywords.get(name, ()):
        words = [] if line == "none" else line.split(" ")
        for first in range(len(words)):
            for last in range(first, len(words)):
                if last > first and words[last].startswith(("/", "~/")):
                    break
                yield in_home(" ".join(words[first : last + 1]))


def _homes(file: Path, passwd_home: Path) -> list[Path]:
    """Returns what a path may stand for, once ssh has put passwd's home in place of any `~`."""
    home = in_home("~")
    if home != passwd_home and file.is_relative_to(passwd_home):
        return [home / file.relative_to(passwd_home), file]
    return [file]


async def _agent(keywords: Keywords, passwd_home: Path, ssh: SshOptions) -> Path | None:
    named = keywords.one("identityagent") if "identityagent" in keywords else "SSH_AUTH_SOCK"
    if named and (named == "SSH_AUTH_SOCK" or named.startswith("$")):
        sockets = [Path(path)] if (path := os.environ.get(named.removeprefix("$"))) else []
    else:
        sockets = _homes(in_home(named), passwd_home) if named else []
    # Connecting to a socket on a dead mount would stop the event loop, so it is looked at first.
    for each in sockets:
        if await ssh_files.exists(each, ssh):
            return each
    return None


async def _gateway(
    reader: KeywordReader, ssh: SshOptions, keywords: Keywords, tokens: Mapping[str, str]
) -> tuple[Endpoint | None, Endpoint | None]:
    """Returns the last jump host: as we log in to it, and as ssh does if that differs."""
    jump = ssh.jump or expand(keywords.one("proxyjump") or "", tokens, variables=False)
    if not jump:
        return None, None
    earlier, _, last = jump.rpartition(",")
    try:
        user, host, port = parse_target(last)
    except ValueError as error:
        raise Unreachable(f"ProxyJump {last} {error}") from None
    same_user = ssh.jump or user in (None, tokens["r"])
    if host == tokens["n"] and port in (None, int(tokens["p"])) and same_user:
        return None, None  # A jump that is set for every host also matches the bastion.
    gateway = Endpoint(host, host, replace(ssh, user=user, port=port, jump=earlier or None))
    if user or not ssh.user:
        return gateway, None
    users = [(await reader.read(host, gateway.ssh, default)).one("user") for default in (ssh.user, None)]
    if users[0] == users[1]:
        return gateway, None
    return replace(gateway, ssh=replace(gateway.ssh, user=ssh.user)), None if ssh.jump else gateway
