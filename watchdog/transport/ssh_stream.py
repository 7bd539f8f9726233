"""The input and output of a program that runs over SSH."""

import asyncio
import contextlib

import asyncssh

from watchdog.transport.stream import CHUNK


class SshStream(asyncssh.SSHClientSession[bytes]):
    """A session as a `Stream`. While its output is not read, the other side is made to wait."""

    def __init__(self) -> None:
        self._output = asyncio.StreamReader()

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        self._output.set_transport(chan)  # type: ignore[arg-type]  # It only pauses and resumes reading.

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        self._output.feed_data(data)

    def eof_received(self) -> bool:
        self._output.feed_eof()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._output.feed_eof()

    async def send(self, data: bytes) -> None:
        # A closed channel shows as the end of its output.
        with contextlib.suppress(OSError, asyncssh.Error):
            self._channel.write(data)

    async def receive(self) -> bytes:
        return await self._output.read(CHUNK)

    async def status(self) -> int | None:
        await self._channel.wait_closed()
        return self._channel.get_returncode()

    def close(self) -> None:
        self._channel.abort()
