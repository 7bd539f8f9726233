"""Programs that run on the control host."""

import asyncio
import contextlib
import errno
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

import anyio

from watchdog.config.secrets import SECRET_VARIABLES
from watchdog.model import Endpoint
from watchdog.text import clean
from watchdog.transport.stream import CHUNK, Unreachable, read_all

# The most that is wanted of a program is the known_hosts of a large site.
_LARGEST_OUTPUT = 64 * 1024 * 1024


class NotAProgram(Unreachable):
    """A program is missing or cannot be executed, which trying again will not change."""


class Finished(NamedTuple):
    """What a program left behind."""

    status: int | None
    output: str
    errors: str

    @property
    def complaint(self) -> str:
        """Its error output on one line, or else its exit status."""
        return clean("; ".join(self.errors.strip().splitlines()[-3:]), 400) or f"exit status {self.status}"


def _is_private(variable: str) -> bool:
    """Whether the daemon holds a variable for itself, so that no child process may see it."""
    return variable == "NOTIFY_SOCKET" or variable in SECRET_VARIABLES


class LocalStream:
    """The input and output of a child process."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def send(self, data: bytes) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(data)

    async def receive(self) -> bytes:
        assert self._process.stdout
        return await self._process.stdout.read(CHUNK)

    async def status(self) -> int | None:
        return await self._process.wait()

    def close(self) -> None:
        if self._process.returncode is None:
            # Our own child, and whatever it started: `spawn` gave it a process group of its own.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGTERM)
        # asyncio has no public way to close the pipes, and complains at exit if they are left open.
        self._process._transport.close()  # type: ignore[attr-defined]


async def spawn(
    argv: Sequence[str],
    stream: int | None = None,
    *,
    variables: Mapping[str, str] | None = None,
    alone: bool = False,
) -> LocalStream:
    """Starts a program. With `stream`, that is its input and output, and the channel has its errors.

    One that is `alone` gets no input, and its errors are not heard.
    """
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    return await _start(
        argv,
        nothing if alone else pipe if stream is None else stream,
        pipe if stream is None else stream,
        nothing if alone else asyncio.subprocess.STDOUT if stream is None else pipe,
        variables,
    )


async def run(argv: Sequence[str], seconds: float, fed: bytes | None = None) -> Finished:
    """Runs a program to its end, or raises TimeoutError. It can read `fed` more than once, as /dev/stdin."""
    # A pipe for its errors would be held open by whatever it leaves running, such as a tunnel.
    with _scratch(argv) as stdin, _scratch(argv) as errors:
        stdin.write(fed or b"")
        stdin.seek(0)
        stream = await _start(argv, stdin.fileno(), asyncio.subprocess.PIPE, errors.fileno())
        try:
            with anyio.fail_after(seconds):
                status, output = await read_all(stream, _LARGEST_OUTPUT)
        finally:
            stream.close()
        errors.seek(0)
        return Finished(status, output, errors.read(CHUNK).decode(errors="replace"))


def _scratch(argv: Sequence[str]) -> IO[bytes]:
    """Returns a file with no name. On Linux it is in memory, as the disk may be full or read-only."""
    try:
        if hasattr(os, "memfd_create"):
            return os.fdopen(os.memfd_create("gpu-watchdog"), "w+b")
        return tempfile.TemporaryFile()
    except OSError as error:
        raise _cannot_run(argv, error) from None


async def _start(
    argv: Sequence[str], stdin: int, stdout: int, stderr: int, variables: Mapping[str, str] | None = None
) -> LocalStream:
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env={name: value for name, value in os.environ.items() if not _is_private(name)}
            | dict(variables or {}),
            start_new_session=True,
        )
    except OSError as error:
        raise _cannot_run(argv, error) from None
    process.stdout = process.stdout or process.stderr
    return LocalStream(process)


def _cannot_run(argv: Sequence[str], error: OSError) -> Unreachable:
    kind = NotAProgram if error.errno in (errno.ENOENT, errno.EACCES, errno.ENOEXEC) else Unreachable
    return kind(f"{argv[0]} cannot be run on the control host ({error.strerror}).")


class Local:
    """Runs programs on the control host, for an endpoint that needs no SSH."""

    async def open(self, endpoint: Endpoint, argv: Sequence[str]) -> LocalStream:
        return await spawn(argv)
