"""Finds the value that each ssh config keyword has for a host, by asking `ssh -G`.

Where there is no ssh that can run, or it is too old for the config, asyncssh's reader answers instead. That differs
from ssh in many small ways.
"""

import contextlib
import functools
import getpass
import os
import pwd
import re
import shlex
import shutil
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from asyncssh.config import SSHClientConfig

from watchdog import blocking
from watchdog.model import SshOptions
from watchdog.text import clean, span
from watchdog.transport import local, ssh_files
from watchdog.transport.ssh_files import in_home, time_limit
from watchdog.transport.stream import Unreachable

SYSTEM_CONFIG = "/etc/ssh/ssh_config"
# Each takes some 10 ms. The rest of these are for a `Match exec` that is slow.
_PARALLEL_QUERIES = 32
_STDIN = "/dev/stdin"
_NOBODY = "gpu-watchdog-no-user"
# What ssh may stop at although the config is clear, and the option that lets it go on.
_REMEDIES = {
    # A config is often shared with a Mac, or with a newer ssh. None of these bears on where a login goes.
    "Bad configuration option": "-oIgnoreUnknown=UseKeychain,AppleMultipath,GSSAPI*,RequiredRSASize,Tag,"
    "EnableEscapeCommandline,ChannelTimeout,ObscureKeystrokeTiming,WarnWeakCrypto,VersionAddendum",
    # A ProxyJump that is set for every host also matches the bastion.
    "jumphost loop": "-oProxyJump=none",
}
# asyncssh has filled in the tokens of these, where ssh prints them as written.
_EXPANDED = ("identityfile", "certificatefile", "proxycommand")


class Keywords(dict[str, tuple[str, ...]]):
    """Each keyword's values, by its name in lower case, in the form that `ssh -G` prints."""

    def one(self, name: str) -> str | None:
        """Returns a keyword's value, unless it is unset or `none`."""
        value = self.get(name, ("none",))[0]
        return None if value.lower() == "none" else value

    def is_on(self, name: str) -> bool:
        return self.one(name) in ("yes", "true")


@dataclass(frozen=True)
class _Ssh:
    """A system ssh that runs."""

    path: str
    defaults: Keywords
    """What it prints for an empty config."""


class _TooOld(Exception):
    """The config has a Match condition that came after this ssh."""


class KeywordReader:
    """Answers for any host. It looks for the system's ssh once."""

    def __init__(self) -> None:
        self._found: _Ssh | str | None = None
        self._too_old: str | None = None
        self._finding = anyio.Lock()
        self._queries = anyio.Semaphore(_PARALLEL_QUERIES)
        self._answers = 0

    async def why_no_ssh(self, ssh: SshOptions) -> str | None:
        """Returns why asyncssh's reader is used in place of ssh, if it is or has been."""
        found = await self._find(ssh)
        return found if isinstance(found, str) else self._too_old

    async def read(self, address: str, ssh: SshOptions, default_user: str | None = None) -> Keywords:
        """`default_user` holds where neither `ssh` nor the config names one. Default key files are left out."""
        file = Path(ssh.config_file) if ssh.config_file else in_home("~/.ssh/config")
        # Read here first, so that a dead file stops one thread, and not an ssh for each host.
        text = await ssh_files.read(file, bytes, ssh)
        try:
            with anyio.fail_after(ssh.timeout):
                found = await self._find(ssh)
            async with self._turn(ssh.timeout):
                with anyio.fail_after(ssh.timeout):
                    if isinstance(found, _Ssh):
                        try:
                            return await _Query(found, address, ssh, file, text).run(default_user)
                        except _TooOld as error:
                            self._too_old = f"this ssh is too old for `Match {error}` in {file}"
                    files = [file] if text is not None or ssh.config_file else []
                    return await blocking.call(
                        (address, ssh, default_user, text),
                        lambda: _ask_asyncssh(files, address, ssh, default_user),
                        time_limit(ssh),
                    )
        except TimeoutError:
            raise Unreachable(
                f"the ssh config {file} could not be read within {span(time_limit(ssh))}. "
                "Check its Match exec commands, and the file systems of what it includes."
            ) from None

    @contextlib.asynccontextmanager
    async def _turn(self, seconds: float) -> AsyncIterator[None]:
        """Waits for as long as those ahead get answers, which at the start of a large fleet is minutes."""
        while True:
            before = self._answers
            with anyio.move_on_after(seconds):
                await self._queries.acquire()
                break
            if self._answers == before:
                raise TimeoutError
        try:
            yield
            self._answers += 1
        finally:
            self._queries.release()

    async def _find(self, ssh: SshOptions) -> _Ssh | str:
        async with self._finding:
            if self._found is None:
                try:
                    self._found = await _find_ssh(time_limit(ssh))
                except TimeoutError:
                    raise Unreachable(
                        f"ssh on the control host did not start within {span(time_limit(ssh))}. "
                        "Check the file systems of the folders in $PATH."
                    ) from None
            return self._found


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container can run as a user that has no name and no home, and asyncssh insists on both.
        os.environ.setdefault("HOME", "/")
        return os.environ.setdefault("LOGNAME", "gpu-watchdog")


async def account(ssh: SshOptions) -> tuple[str, Path]:
    """Returns our name and home as ssh has them: from passwd, whatever $USER and $HOME say."""
    try:
        entry = await blocking.call("passwd", lambda: pwd.getpwuid(os.getuid()), time_limit(ssh))
    except (KeyError, TimeoutError):
        return local_user(), in_home("~")
    return entry.pw_name, Path(entry.pw_dir)


async def _find_ssh(seconds: float) -> _Ssh | str:
    path = await blocking.call("which ssh", lambda: shutil.which("ssh"), seconds)
    if path is None:
        return "ssh is not installed"
    try:
        done = await local.run([path, "-G", "-T", "-F", os.devnull, "localhost"], seconds)
    except local.NotAProgram as error:
        return str(error).rstrip(".")
    if done.status or "hostname" not in (defaults := _parse(done.output)):
        return f"ssh cannot run ({done.complaint})"
    return _Ssh(path, defaults)


def _parse(output: str) -> Keywords:
    keywords = Keywords()
    for name, values in map(_parse_line, output.splitlines()):
        keywords[name] = keywords.get(name, ()) + values
    return keywords


@functools.lru_cache(1024)
def _parse_line(line: str) -> tuple[str, tuple[str]]:
    """Most lines are the same for all hosts. Shared, they take a quarter off the memory of each connection."""
    name, _, value = line.partition(" ")
    return name.lower(), (value,)


@dataclass
class _Query:
    """The questions to ssh about one host."""

    program: _Ssh
    address: str
    ssh: SshOptions
    file: Path
    text: bytes | None

    async def run(self, default_user: str | None) -> Keywords:
        keywords = await self._ask(self.ssh.user)
        ours = self.program.defaults.one("user")
        # ssh prints our own name whether the config gives it or not. A last line of ours tells which.
        in_doubt = not self.ssh.user and default_user not in (None, ours) and keywords.one("user") == ours
        if in_doubt and (await self._ask(None, f"Host *\nUser {_NOBODY}\n")).one("user") == _NOBODY:
            keywords = await self._ask(default_user)
        if keywords.get("identityfile") == self.program.defaults.get("identityfile"):
            keywords["defaultidentityfile"] = keywords.pop("identityfile", ())
        return keywords

    async def _ask(self, user: str | None, last_lines: str = "") -> Keywords:
        ssh, fed = self.ssh, None
        if last_lines or not (ssh.config_file or (await account(ssh))[1] == in_home("~")):
            # By itself ssh would read the config in passwd's home. With -F it reads no system-wide one.
            system = "" if ssh.config_file else f"Host *\nInclude {SYSTEM_CONFIG}\n"
            fed = (self.text or b"") + f"\n{system}{last_lines}".encode()
        given = (("-F", _STDIN if fed else ssh.config_file), ("-l", user), ("-p", ssh.port))
        # What goes into %C depends on the version of ssh, so ssh is made to print it.
        argv = [self.program.path, "-G", "-T", "-oControlPath=%C"]
        argv += (word for flag, value in given if value for word in (flag, str(value)))
        done = await local.run([*argv, "--", self.address], time_limit(ssh), fed)
        for complaint, remedy in _REMEDIES.items():
            if done.status and complaint in done.errors:
                argv.append(remedy)
                done = await local.run([*argv, "--", self.address], time_limit(ssh), fed)
        if newer := re.search("Unsupported Match attribute (localnetwork|tagged)", done.errors):
            raise _TooOld(newer[1])
        if done.status or "hostname" not in (keywords := _parse(done.output)):
            raise _unreadable(done.complaint.replace(_STDIN, str(self.file)))
        return keywords


def _ask_asyncssh(files: list[Path], address: str, ssh: SshOptions, default_user: str | None) -> Keywords:
    given = (local_user(), ssh.user or (), address, ssh.port or ())
    try:
        config = SSHClientConfig.load(None, files, False, False, False, *given)
        if config.has_match_final():
            config = SSHClientConfig.load(None, files, False, False, True, *given)
    except (OSError, ValueError) as error:
        raise _unreadable(str(error)) from None
    keywords = Keywords(
        hostname=(address,),
        port=("22",),
        user=(default_user or local_user(),),
        userknownhostsfile=("~/.ssh/known_hosts ~/.ssh/known_hosts2",),
        globalknownhostsfile=("/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2",),
    )
    for name, value in config.get_options(False).items():
        keywords[name.lower()] = tuple(_as_printed(name.lower(), value))
    return keywords


def _as_printed(name: str, value: Any) -> list[str]:
    if name == "proxycommand" and isinstance(value, list):
        # It comes split into words. Pipes, `~` and variables are still the shell's to read.
        value = " ".join(word if re.fullmatch(r"[^\s'\"]+", word) else shlex.quote(word) for word in value)
    if isinstance(value, dict):
        value = [f"{variable}={its}" for variable, its in value.items()]
    if isinstance(value, bool) or value is None:
        return [{True: "yes", False: "no", None: "none"}[value]]
    values = [str(each) for each in (value if isinstance(value, list) else [value])] or ["none"]
    return [each.replace("%", "%%") for each in values] if name in _EXPANDED else values


def _unreadable(why: str) -> Unreachable:
    return Unreachable(
        f"the ssh config cannot be read: {clean(why, 400).rstrip('.')}. Fix it, or name another in config_file."
    )
