"""Carries an SSH connection over something other than TCP. asyncssh gets one end of a socket pair."""

import asyncio
import os
import socket
from collections.abc import Sequence
from typing import Self

import anyio

from watchdog.text import clean
from watchdog.transport.local import LocalStream, spawn

# A relay that has failed says why at about the time that it hangs up.
_ERROR_WAIT_SECONDS = 0.5


class Relay:
    """Base class of what carries an SSH connection in place of TCP. `_carry` runs for as long as it lasts."""

    def __init__(self, ours: socket.socket) -> None:
        self.socket = ours
        self._said = ""
        self._task = asyncio.create_task(self._carry())

    async def opened(self) -> socket.socket:
        """Returns the socket that SSH is to be spoken on."""
        return self.socket

    def end(self) -> None:
        asyncio.get_running_loop().call_later(_ERROR_WAIT_SECONDS, self._task.cancel)

    async def close_and_explain(self) -> str:
        """Ends a relay over which no login succeeded, and returns its error message, if it has one."""
        self.end()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self._task])
        self.socket.close()
        return clean(self._said, 400)

    async def _carry(self) -> None:
        raise NotImplementedError


class ProxyCommand(Relay):
    """A relay through a program's input and output, like OpenSSH's option of that name.

    asyncssh's own would mix the program's error output into the SSH stream.
    """

    def __init__(self, ours: socket.socket, program: LocalStream) -> None:
        self._program = program
        super().__init__(ours)

    @classmethod
    async def start(cls, argv: Sequence[str]) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                return cls(ours, await spawn(argv, theirs.fileno()))
            except BaseException:
                ours.close()
                raise

    async def _carry(self) -> None:
        try:
            while chunk := await self._program.receive():
                self._said = (self._said + chunk.decode(errors="replace"))[-400:]
            await self._program.status()
        finally:
            self._program.close()


class PassedSocket(ProxyCommand):
    """A program that connects, hands its socket over and exits, as under OpenSSH's `ProxyUseFdpass`."""

    async def opened(self) -> socket.socket:
        with self.socket as ours:
            await anyio.wait_readable(ours)
            _, passed, _, _ = socket.recv_fds(ours, 1, 1)
        if not passed:
            raise ConnectionError("the ProxyCommand passed no connection")
        self.socket = socket.socket(fileno=passed[0])
        self.socket.set_inheritable(False)
        return self.socket


def user_shell() -> str:
    """Returns the shell that ssh runs a ProxyCommand with, unless it is a service account's, which runs nothing."""
    shell = os.environ.get("SHELL", "")
    return shell if shell and not shell.endswith(("/nologin", "/false")) else "/bin/sh"
