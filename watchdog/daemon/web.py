"""Serves /healthz and /metrics. It exists only when `listen` is set."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from http import HTTPStatus
from typing import Self

import anyio

from watchdog.errors import WatchdogError

Page = tuple[HTTPStatus, str, bytes]
"""A status, a content type and a body."""

TEXT = "text/plain; charset=utf-8"
_SECONDS = 10


class Web:
    """A small HTTP server that answers GET with one of `pages`."""

    _server: asyncio.Server

    def __init__(self, address: tuple[str, int]) -> None:
        self.address = address
        self.pages: dict[str, Callable[[], Page]] = {}

    @classmethod
    async def open(cls, address: tuple[str, int]) -> Self:
        web, (host, port) = cls(address), address
        try:
            web._server = await asyncio.start_server(web._serve, host or None, port)
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise WatchdogError(
                f"cannot listen on {host}:{port} ({why}). Set listen to a free port."
            ) from None
        return web

    def close(self) -> None:
        self._server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gone = contextlib.suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError)
        with contextlib.closing(writer), gone, anyio.move_on_after(_SECONDS):
            method, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ", 2)
            status, content_type, body = self._page(method, target.partition("?")[0])
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {content_type}\r\n"
                f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode() + (b"" if method == "HEAD" else body))
            await writer.drain()

    def _page(self, method: str, path: str) -> Page:
        if method not in ("GET", "HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, TEXT, b"Only GET is served.\n"
        if path not in self.pages:
            return HTTPStatus.NOT_FOUND, TEXT, b"Try /healthz or /metrics.\n"
        return self.pages[path]()
