"""Sends a chart after a message. The text never waits for it, and never fails with it."""

from collections import deque
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path

import anyio
import structlog

from watchdog.errors import WatchdogError
from watchdog.model import Kind
from watchdog.notify import phrases
from watchdog.notify.chats import Chats, Place
from watchdog.store import recall
from watchdog.store.outbox import Chat, Message
from watchdog.store.peek import Peek

log = structlog.get_logger()

_SECONDS = 6 * 3600
# Charts are a courtesy. When many are wanted at once, the oldest are let go.
_MOST_WAITING = 10


class Charts:
    def __init__(self, chats: Chats, state_dir: Path, zone: tzinfo) -> None:
        self._chats = chats
        self._state_dir = state_dir
        self._zone = zone
        self._wanted: deque[tuple[Place, str, int | None]] = deque(maxlen=_MOST_WAITING)
        self._asked = anyio.Event()

    def follow(self, place: Place, message: Message) -> None:
        if message.alert.kind in (Kind.ESCALATION, Kind.HANG):
            self.want(place, message.alert.workload.id, message.telegram_id)

    def want(self, place: Place, workload_id: str, reply_to: int | None) -> None:
        self._wanted.append((place, workload_id, reply_to))
        self._asked.set()

    async def run(self, is_busy: Callable[[Chat], bool]) -> None:
        while True:
            await self._asked.wait()
            self._asked = anyio.Event()
            while self._wanted:
                place, workload_id, reply_to = self._wanted.popleft()
                if is_busy(place.chat):
                    self._wanted.append((place, workload_id, reply_to))
                    await anyio.sleep(0.2)
                    continue
                try:
                    if photo := await anyio.to_thread.run_sync(
                        self._draw, workload_id, abandon_on_cancel=True
                    ):
                        await self._chats.send(
                            place, {"disable_notification": True}, reply_to=reply_to, photo=photo
                        )
                except WatchdogError as error:
                    log.info("no chart was sent", error=str(error))

    def _draw(self, workload_id: str) -> bytes | None:
        from watchdog.reports import chart  # Pillow is loaded only when it is first needed.

        with Peek(self._state_dir) as peek:
            dossier = recall.dossier(peek, workload_id)
            state = dossier.state
            samples = (
                recall.recent_samples(peek, workload_id, state.last_seen.epoch - _SECONDS)
                if state.last_seen
                else []
            )
        marked = ("idle", state.episode.since) if state.episode else None
        if state.hang and state.status == "hung":
            marked = "may be hung", state.hang.spell.since
        title = f"{dossier.workload.name}: {phrases.held(dossier.workload)}"
        return chart.draw(title, samples, marked, self._zone) if samples else None
