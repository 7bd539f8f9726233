"""The page at `/`. It is made on another thread, and seldom enough that any number of readers cost little."""

import contextlib
import time
from http import HTTPStatus
from pathlib import Path

import anyio

from watchdog.daemon import web
from watchdog.model import Alert
from watchdog.reports import page
from watchdog.reports.page.past import Past, look_back
from watchdog.reports.page.present import look_at
from watchdog.reports.period import Period
from watchdog.store.outbox import Outbox
from watchdog.store.reader import StateReader
from watchdog.store.schema import StoreError

_HTML = "text/html; charset=utf-8"
_WEEK = 7 * 86400
# A page is served again for this many times as long as it took to make, so pages take a tenth of a core at most.
_REUSE = 10
# Totals that take more CPU time than this are not waited for, but kept ready.
_QUICK_SECONDS = 0.5
_READY_EVERY_SECONDS = 15 * 60


class LivePage:
    """Makes the page when it is asked for. A large fleet's totals are added up ahead of that."""

    def __init__(self, state_dir: Path, outbox: Outbox) -> None:
        self._state_dir = state_dir
        self._outbox = outbox
        self._making = anyio.Lock()
        self._page: web.Page | None = None
        self._good_until = 0.0
        self._slow_past: Past | None = None

    async def get(self) -> web.Page:
        async with self._making:
            if not self._page or anyio.current_time() > self._good_until:
                alerts = [episode.latest[1] for episode in self._outbox.episodes.open.values()]
                self._page, seconds = await anyio.to_thread.run_sync(
                    self._make, alerts, abandon_on_cancel=True
                )
                self._good_until = anyio.current_time() + _REUSE * seconds
            return self._page

    async def keep_ready(self, swept: anyio.Event) -> None:
        def add_up() -> None:
            with contextlib.suppress(StoreError), StateReader(self._state_dir) as reader:
                self._look_back(reader)

        await swept.wait()
        async with self._making:
            await anyio.to_thread.run_sync(add_up, abandon_on_cancel=True)
        while True:
            await anyio.sleep(_READY_EVERY_SECONDS)
            if self._slow_past:
                await anyio.to_thread.run_sync(add_up, abandon_on_cancel=True)

    def _make(self, alerts: list[Alert]) -> tuple[web.Page, float]:
        """Also returns the CPU time that it took."""
        began = time.thread_time()
        try:
            with StateReader(self._state_dir) as reader:
                present = look_at(reader, alerts, time.time(), is_running=True)
                past = self._slow_past or self._look_back(reader)
            made = HTTPStatus.OK, _HTML, page.render(present, past, live=True).encode()
        except StoreError as error:
            made = HTTPStatus.SERVICE_UNAVAILABLE, web.TEXT, f"There is no page: {error}\n".encode()
        return made, time.thread_time() - began

    def _look_back(self, reader: StateReader) -> Past:
        now, began = time.time(), time.thread_time()
        past = look_back(reader, Period.up_to_now(now - _WEEK, now), now)
        self._slow_past = past if time.thread_time() - began > _QUICK_SECONDS else None
        return past
