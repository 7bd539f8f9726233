"""Sends a chart after a message. The text never waits for it, and never fails with it."""

from collections import deque
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path

import anyio
import structlog

from watchdog import clock
from watchdog.destinations.telegram.chats import Chats
from watchdog.errors import WatchdogError
from watchdog.model.delivery import Channel
from watchdog.notify.destination import Address
from watchdog.policy.state import WorkloadState
from watchdog.store import past, queries
from watchdog.store.reader import StateReader
from watchdog.text import span
from watchdog.wording import conditions, phrases

log = structlog.get_logger()

_SECONDS = 6 * 3600
# Charts are a courtesy. When many are wanted at once, the oldest are let go.
_MOST_WAITING = 10


class Charts:
    """The charts that are wanted. Each is drawn and sent once its chat has no alert waiting."""

    def __init__(self, chats: Chats, state_dir: Path, zone: tzinfo) -> None:
        self._chats = chats
        self._state_dir = state_dir
        self._zone = zone
        self._wanted: deque[tuple[Address, str, int | None]] = deque(maxlen=_MOST_WAITING)
        self._asked = anyio.Event()

    def want(self, address: Address, workload_id: str, reply_to: int | None) -> None:
        self._wanted.append((address, workload_id, reply_to))
        self._asked.set()

    async def run(self, is_busy: Callable[[Channel], bool]) -> None:
        while True:
            await self._asked.wait()
            self._asked = anyio.Event()
            while self._wanted:
                address, workload_id, reply_to = self._wanted.popleft()
                if is_busy(address.channel):
                    self._wanted.append((address, workload_id, reply_to))
                    await anyio.sleep(0.2)
                    continue
                try:
                    if photo := await anyio.to_thread.run_sync(
                        self._draw, workload_id, abandon_on_cancel=True
                    ):
                        await self._chats.send(
                            address, {"disable_notification": True}, reply_to=reply_to, photo=photo
                        )
                except WatchdogError as error:
                    log.info("no chart was sent", error=str(error))

    def _draw(self, workload_id: str) -> bytes | None:
        from watchdog.reports import chart  # Pillow is loaded only when it is first needed.

        with StateReader(self._state_dir) as reader:
            if ended := past.ended_run(reader, workload_id):
                workload, samples, marked = ended.workload, past.last_samples(reader, ended, _SECONDS), None
            else:
                case = queries.case(reader, workload_id, clock.now().epoch)
                workload, seen, marked = case.workload, case.state.last_seen, _marked(case.state)
                samples = queries.recent_samples(reader, workload_id, seen.epoch - _SECONDS) if seen else []
        title = f"{workload.name}: {phrases.held(workload)}"
        return chart.draw(title, samples, marked, self._zone) if samples else None


def _marked(state: WorkloadState) -> tuple[str, float] | None:
    """Returns the words for the stretch that matters, with its observed time as the alert gives it, and its start."""
    timers = conditions.condition_rows(state.timers, priced=False)
    for each in conditions.holding({"state": state.status, "conditions": timers}):
        return f"{conditions.words_of(each).phrase} for {span(each['seconds'])}", each["since"]
    return None
