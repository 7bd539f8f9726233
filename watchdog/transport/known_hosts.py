"""What ssh knows of a host's key: from known_hosts, `KnownHostsCommand` and `RevokedHostKeys`."""

import base64
import contextlib
import ipaddress
import shlex
from dataclasses import dataclass, field
from typing import Self

import anyio
from asyncssh import SSHKey
from asyncssh.public_key import SSHOpenSSHCertificate, decode_ssh_certificate, decode_ssh_public_key

from watchdog.model import SshOptions
from watchdog.text import span
from watchdog.transport import local, ssh_files
from watchdog.transport.known_hosts_file import KnownHostsFile
from watchdog.transport.ssh_config import Login, expand
from watchdog.transport.ssh_files import time_limit
from watchdog.transport.stream import Unreachable

COMMAND = "the output of KnownHostsCommand"
_REVOCATION_LIST = b"SSHKRL\n\0"


@dataclass(frozen=True)
class HostKey:
    """The key that a host shows, and the certificate that it came in, if any."""

    key: SSHKey
    certificate: SSHOpenSSHCertificate | None = None

    @classmethod
    def decode(cls, data: bytes) -> Self:
        with contextlib.suppress(ValueError):
            if isinstance(certificate := decode_ssh_certificate(data), SSHOpenSSHCertificate):
                return cls(certificate.key, certificate)
        return cls(decode_ssh_public_key(data))

    @property
    def words(self) -> tuple[str, str]:
        """Its type and its base64, as on a line of known_hosts."""
        shown = self.certificate or self.key
        return shown.algorithm.decode(), base64.b64encode(shown.public_data).decode()

    @property
    def revocable(self) -> list[SSHKey]:
        """The keys whose revocation rules it out."""
        return [self.key, self.certificate.signing_key] if self.certificate else [self.key]


@dataclass
class Lines:
    """The known_hosts lines that match one name. Each key comes with the place that lists it."""

    keys: dict[SSHKey, str] = field(default_factory=dict)
    authorities: dict[SSHKey, str] = field(default_factory=dict)
    revoked: dict[SSHKey, str] = field(default_factory=dict)


async def look_up(login: Login, ssh: SshOptions, shown: HostKey | None, *, run: bool) -> tuple[Lines, Lines]:
    """Returns the lines for a host and its port, and those for its bare name if that is another.

    With `run`, KnownHostsCommand is asked too, about the key that was `shown` if there is one yet.
    """
    bare = login.key_host.lower()
    # An alias is looked up as it is, on any port.
    names = (
        [bare] if login.port == 22 or login.keywords.one("hostkeyalias") else [f"[{bare}]:{login.port}", bare]
    )
    files = await _files(login, ssh)
    found = Lines(), Lines()
    for name, lines in zip(names, found, strict=False):
        printed = await _ask_command(login, ssh, name, shown) if run and not found[0].keys else b""
        # Hashed names are compared one by one, and a file can have thousands.
        await anyio.to_thread.run_sync(_match, files, printed, name, lines)
    return found


async def look_up_address(login: Login, ssh: SshOptions, address: str) -> Lines:
    """Returns the lines for the IP address that a host answered at, where `CheckHostIP` makes ssh read them."""
    lines = Lines()
    direct = address and not (login.gateway or login.proxy_command)
    if login.keywords.is_on("checkhostip") and direct and not ipaddress.ip_address(address).is_loopback:
        name = address if login.port == 22 else f"[{address}]:{login.port}"
        await anyio.to_thread.run_sync(_match, await _files(login, ssh), b"", name, lines)
    return lines


async def is_in_revoked_keys(shown: HostKey, login: Login, ssh: SshOptions) -> bool:
    """Says whether `RevokedHostKeys` lists a key. As in ssh, a list that cannot be read lets no host in."""
    if (file := login.revoked_keys) is None:
        return False
    content = await ssh_files.read(file, bytes, ssh)
    if content is None:
        why = "it is missing, or not ours to read"
    elif content.startswith(_REVOCATION_LIST):
        argv = ["ssh-keygen", "-Q", "-f", str(file), "/dev/stdin"]
        done = await _run(argv, ssh, "ssh-keygen -Q", " ".join(shown.words).encode())
        if done.status == 0 or "REVOKED" in done.output:
            return done.status != 0
        why = done.complaint
    else:
        rows = [line.split() for line in content.splitlines()]
        try:
            keys = [
                HostKey.decode(base64.b64decode(row[1])).key for row in rows if row and row[0][:1] != b"#"
            ]
            return any(key in keys for key in shown.revocable)
        except (ValueError, IndexError):
            why = "it has a line that is not a public key"
    raise Unreachable(f"no host key can be trusted until RevokedHostKeys {file} is fixed: {why}.")


async def _files(login: Login, ssh: SshOptions) -> dict[str, KnownHostsFile | None]:
    return {str(file): await ssh_files.read(file, KnownHostsFile, ssh) for file in login.known_hosts}


async def _ask_command(login: Login, ssh: SshOptions, name: str, shown: HostKey | None) -> bytes:
    if not (command := login.keywords.one("knownhostscommand")):
        return b""
    kind, text = shown.words if shown else ("NONE", "NONE")
    tokens = {
        **login.tokens,
        "H": name,
        "I": "HOSTNAME" if shown else "ORDER",
        "f": shown.key.get_fingerprint() if shown else "NONE",
        "t": kind,
        "K": text,
    }
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        raise Unreachable("the ssh config's KnownHostsCommand has a quote that is not closed.") from None
    done = await _run([program, *(expand(each, tokens) for each in arguments)], ssh, "KnownHostsCommand")
    if done.status:
        raise Unreachable(f"KnownHostsCommand failed ({done.complaint}), so the host key cannot be checked.")
    return done.output.encode()


async def _run(argv: list[str], ssh: SshOptions, what: str, fed: bytes | None = None) -> local.Finished:
    try:
        return await local.run(argv, time_limit(ssh), fed)
    except TimeoutError:
        raise Unreachable(
            f"{what} gave no answer within {span(time_limit(ssh))}, so the host key cannot be checked."
        ) from None


def _match(files: dict[str, KnownHostsFile | None], printed: bytes, name: str, lines: Lines) -> None:
    by_marker = {"": lines.keys, "@cert-authority": lines.authorities, "@revoked": lines.revoked}
    for place, file in (files | {COMMAND: KnownHostsFile(printed)}).items():
        for line in file.lines_for(name) if file else ():
            with contextlib.suppress(ValueError, KeyError):
                listed = HostKey.decode(line.data)
                # ssh takes a revoked certificate to mean its key, and has no use for any other.
                if line.marker == "@revoked" or line.algorithm.encode() in listed.key.sig_algorithms:
                    by_marker[line.marker].setdefault(listed.key, place)
