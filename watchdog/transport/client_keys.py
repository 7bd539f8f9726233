"""The keys that a login offers, in ssh's order. A server hangs up after a few wrong ones, so the order matters.

A key that cannot be used is passed over. If the agent holds it, the agent signs.
"""

import contextlib
import copy
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
import asyncssh
from asyncssh import SSHAgentClient, SSHCertificate, SSHKeyPair

from watchdog.model import SshOptions
from watchdog.transport import ssh_files
from watchdog.transport.ssh_config import Login
from watchdog.transport.stream import Unreachable

# An agent lists its keys at once, unless it was forwarded over a connection that has died.
_AGENT_SECONDS = 3


@dataclass(frozen=True)
class ClientKeys:
    """What one login can prove itself with."""

    pairs: list[SSHKeyPair]
    agent: SSHAgentClient | None
    unusable: dict[Path, str]
    """The key files that were passed over, and why."""


@dataclass(frozen=True)
class _KeyFile:
    """What can be had from a key file without a prompt."""

    pair: SSHKeyPair | None
    public: bytes | None
    problem: str = ""


@contextlib.asynccontextmanager
async def client_keys(login: Login, ssh: SshOptions) -> AsyncIterator[ClientKeys]:
    """The agent stays connected for as long as the context lasts."""
    agent = SSHAgentClient(str(login.agent)) if login.agent else None
    try:
        held: Sequence[SSHKeyPair] = ()
        with anyio.move_on_after(min(_AGENT_SECONDS, ssh.timeout)), contextlib.suppress(ValueError):
            held = await agent.get_keys() if agent else ()
        pairs, unusable = await _in_order(login, ssh, {pair.public_data: pair for pair in held})
        if ssh.key_file and not pairs:
            why = next(iter(unusable.values()), "it is missing, or not ours to read")
            raise Unreachable(
                f"the key {ssh.key_file} cannot be used ({why}). key_file needs a private key with no "
                "passphrase, or one that is loaded in ssh-agent."
            )
        yield ClientKeys(pairs, agent if held else None, unusable)
    finally:
        if agent:
            agent.close()


async def _in_order(
    login: Login, ssh: SshOptions, held: dict[bytes, SSHKeyPair]
) -> tuple[list[SSHKeyPair], dict[Path, str]]:
    """Named certificates come first, then named keys that the agent holds, its other keys, and the rest."""
    files = {file: found for file in login.identity_files if (found := await _key_file(file, ssh))}
    signers = held | {each.pair.public_data: each.pair for each in files.values() if each.pair}
    certified = [pair for file in login.certificate_files for pair in await _certified(file, signers, ssh)]
    in_agent: list[SSHKeyPair] = []
    on_disk: list[SSHKeyPair] = []
    unusable = {}
    for file, found in files.items():
        pairs = await _certified(Path(f"{_stem(file)}-cert.pub"), signers, ssh)
        pairs += [signers[found.public]] if found.public in signers else []
        (in_agent if found.public in held else on_disk).extend(pairs)
        if not pairs:
            unusable[file] = found.problem
    only_named = login.keywords.is_on("identitiesonly") or (ssh.key_file and (in_agent or on_disk))
    others = [] if only_named else list(held.values())
    unique = {pair.public_data: pair for pair in (*certified, *in_agent, *others, *on_disk)}
    # asyncssh sets the signature algorithm on the pair, and those from files are shared between logins.
    return [copy.copy(pair) for pair in unique.values()], unusable


def _stem(file: Path) -> str:
    return str(file).removesuffix(".pub").removesuffix("-cert") if file.suffix == ".pub" else str(file)


async def _key_file(file: Path, ssh: SshOptions) -> _KeyFile | None:
    found = await ssh_files.read(file, _parse_key, ssh)
    if found and found.public:
        return found
    half = await ssh_files.read(Path(f"{_stem(file)}.pub"), _parse_key, ssh)
    return _KeyFile(None, half.public, (found or half).problem) if half else found


async def _certified(file: Path, signers: dict[bytes, SSHKeyPair], ssh: SshOptions) -> list[SSHKeyPair]:
    """Returns the certificate in a file, with the key that signs for it, if we have both."""
    certificate = await ssh_files.read(file, _parse_certificate, ssh)
    if certificate is None:
        return []
    if signer := signers.get(certificate.key.public_data):
        pair = copy.copy(signer)
        pair.set_certificate(certificate)
        return [pair]
    return [signers[certificate.public_data]] if certificate.public_data in signers else []


def _parse_key(content: bytes) -> _KeyFile:
    try:
        key = asyncssh.import_private_key(content)
    except ValueError as error:
        problem = "it has a passphrase" if "passphrase" in str(error).lower() else "it holds no private key"
    else:
        if not key.algorithm.startswith(b"sk-"):
            return _KeyFile(asyncssh.load_keypairs([key])[0], key.public_data)
        problem = "it needs its security key"
    try:
        # OpenSSH's format keeps the public half outside the encrypted part.
        return _KeyFile(None, asyncssh.import_public_key(content).public_data, problem)
    except ValueError:
        return _KeyFile(None, None, problem)


def _parse_certificate(content: bytes) -> SSHCertificate | None:
    try:
        return asyncssh.import_certificate(content)
    except ValueError:
        return None
