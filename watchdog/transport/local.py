"""Programs that run on the control host."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence

from watchdog.config.secrets import SECRET_VARIABLES
from watchdog.model import Endpoint
from watchdog.transport.stream import CHUNK, Unreachable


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
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=nothing if alone else pipe if stream is None else stream,
            stdout=pipe if stream is None else stream,
            stderr=nothing if alone else asyncio.subprocess.STDOUT if stream is None else pipe,
            env={name: value for name, value in os.environ.items() if not _is_private(name)}
            | dict(variables or {}),
            start_new_session=True,
        )
    except OSError as error:
        raise Unreachable(f"{argv[0]} cannot be run on the control host ({error.strerror}).") from None
    process.stdout = process.stdout or process.stderr
    return LocalStream(process)


class Local:
    """Runs programs on the control host, for an endpoint that needs no SSH."""

    async def open(self, endpoint: Endpoint, argv: Sequence[str]) -> LocalStream:
        return await spawn(argv)
