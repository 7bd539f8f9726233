"""Programs that run on the control host."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence

from watchdog.model import Endpoint
from watchdog.transport.channel import CHUNK, Unreachable

# What the daemon holds in its environment for itself.
_PRIVATE = ("TELEGRAM_BOT_TOKEN", "RUNPOD_API_KEY", "NOTIFY_SOCKET")


class LocalChannel:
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
) -> LocalChannel:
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
            env={name: value for name, value in os.environ.items() if name not in _PRIVATE}
            | dict(variables or {}),
            start_new_session=True,
        )
    except OSError as error:
        raise Unreachable(f"{argv[0]} cannot be run on the control host ({error.strerror}).") from None
    process.stdout = process.stdout or process.stderr
    return LocalChannel(process)


class Local:
    """Runs programs on the control host, for an endpoint that needs no SSH."""

    async def open(self, endpoint: Endpoint, argv: Sequence[str]) -> LocalChannel:
        return await spawn(argv)
