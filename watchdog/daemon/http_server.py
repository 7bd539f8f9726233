"""The HTTP server, which is aiohttp's. No client can make it wait, buffer much, or fill the log."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus

from aiohttp import web

Answer = Callable[[str, str], Awaitable[tuple[HTTPStatus, str, bytes]]]
"""Takes a method and a path, and returns a status, a content type and a body."""

# A connection carries one request, and is cut off after this long however slowly its client sends or reads.
CONNECTION_SECONDS = 30
_CHUNK_BYTES = 2**16
_HEADERS = {"Allow": "GET, HEAD", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _Connection(web.RequestHandler):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        assert isinstance(transport, asyncio.Transport)
        asyncio.get_running_loop().call_later(CONNECTION_SECONDS, transport.abort)


async def listen(host: str | None, port: int, answer: Answer) -> asyncio.Server:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        status, content_type, body = await answer(request.method, request.path)
        response = web.StreamResponse(status=status, headers=_HEADERS | {"Content-Type": content_type})
        response.content_length = len(body)
        response.force_close()
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for start in range(0, len(body), _CHUNK_BYTES) if request.method != "HEAD" else ():
                await response.write(body[start : start + _CHUNK_BYTES])
        return response

    loop, unheard = asyncio.get_running_loop(), logging.Logger(__name__, logging.CRITICAL)
    connect = partial(_Connection, web.Server(handle), loop=loop, access_log=unheard, logger=unheard)
    return await loop.create_server(connect, host, port)
