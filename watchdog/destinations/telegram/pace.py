"""Keeps within Telegram's flood limits."""

from collections import defaultdict, deque

import anyio

# Messages and the seconds that they must be spread over. Each period has a margin for the network's jitter.
_PER_CHAT = (1, 1.05)
_PER_GROUP = (20, 61.0)
_OVERALL = (25, 1.0)


class Pace:
    """Remembers when each chat was written to, and makes the next message wait its turn."""

    def __init__(self) -> None:
        self._chats: dict[int | str, deque[float]] = defaultdict(lambda: deque(maxlen=_PER_GROUP[0]))
        self._all: deque[float] = deque(maxlen=_OVERALL[0])
        self._paused_until: dict[int | str, float] = {}

    def pause(self, chat: int | str, seconds: float) -> None:
        self._paused_until[chat] = anyio.current_time() + seconds

    def join(self, name: str, number: int) -> None:
        """Counts what was sent to a chat by its `@name` as sent to its number."""
        sent = sorted((*self._chats.pop(name, ()), *self._chats[number]))
        self._chats[number] = deque(sent, maxlen=_PER_GROUP[0])

    async def ready(self, chat: int | str) -> None:
        """Returns when a message may go to this chat."""
        limits = [(self._chats[chat], _PER_CHAT), (self._all, _OVERALL)]
        if isinstance(chat, str) or chat < 0:
            limits.append((self._chats[chat], _PER_GROUP))
        while True:
            at = max(
                (sent[-most] + period for sent, (most, period) in limits if len(sent) >= most), default=0
            )
            at = max(at, self._paused_until.get(chat, 0))
            if at <= anyio.current_time():
                return
            await anyio.sleep_until(at)

    async def take_turn(self, chat: int | str) -> None:
        await self.ready(chat)
        self._chats[chat].append(anyio.current_time())
        self._all.append(anyio.current_time())
