"""Serves /healthz, /metrics and the page. It exists only when `listen` is set."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Self

import structlog

from watchdog.errors import WatchdogError

log = structlog.get_logger()

Page = tuple[HTTPStatus, str, bytes]
"""A status, a content type and a body."""

TEXT = "text/plain; charset=utf-8"


class Web:
    """Answers GET with one of `pages`."""

    _server: asyncio.Server

    def __init__(self, address: tuple[str, int]) -> None:
        self.address = address
        self.pages: dict[str, Callable[[], Page | Awaitable[Page]]] = {}

    @classmethod
    async def open(cls, address: tuple[str, int]) -> Self:
        from watchdog.daemon.http_server import listen  # A daemon that serves nothing saves its memory.

        web, (host, port) = cls(address), address
        try:
            web._server = await listen(host or None, port, web._page)
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise WatchdogError(
                f"cannot listen on {host}:{port} ({why}). Set listen to a free port."
            ) from None
        return web

    def close(self) -> None:
        self._server.close()

    async def _page(self, method: str, path: str) -> Page:
        if method not in ("GET", "HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, TEXT, b"Only GET is served.\n"
        if path not in self.pages:
            hint = b" The page at / needs page = true in the config." if path == "/" else b""
            return HTTPStatus.NOT_FOUND, TEXT, b"Try /healthz or /metrics." + hint + b"\n"
        try:
            page = self.pages[path]()
            return await page if inspect.isawaitable(page) else page
        except Exception:
            log.exception("serving a page crashed", path=path)
            return HTTPStatus.INTERNAL_SERVER_ERROR, TEXT, b"This is a bug. The daemon's log has more.\n"
