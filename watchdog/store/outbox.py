"""The messages that are owed to a person, and what became of each."""

import contextlib
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Literal, Self

import anyio
import structlog
from pydantic import TypeAdapter

from watchdog.frozen import replace
from watchdog.model import Alert, Kind
from watchdog.store.ledger import Ledger
from watchdog.store.schema import StoreError

log = structlog.get_logger()

Chat = int | str
Status = Literal["pending", "sent", "logged", "dropped", "superseded"]
# Settled messages are kept this long, as the record of what was said.
KEEP_SECONDS = 90 * 86400


@dataclass
class Message:
    id: int
    alert: Alert
    chat: Chat | None
    """The chat that a rule chose; `None` for the default one."""
    status: Status = "pending"
    settled: float | None = None
    telegram_id: int | None = None
    error: str | None = None
    topic: int | None = None
    """The forum topic that a rule chose."""
    held_up: bool = False
    """It has waited through a failure of its chat."""
    for_loud: bool = False
    """A loud message was left unsent because this one says more."""
    sent_to: Chat | None = None
    sent_with: int = 0
    """How many others were in the same Telegram message."""
    answers: list[str] = field(default_factory=list)


MESSAGE = TypeAdapter(Message)


class Outbox:
    def __init__(self, ledger: Ledger, pending: list[Message], last_id: int) -> None:
        self._ledger = ledger
        self._last_id = last_id
        self.pending = {message.id: message for message in pending}
        self._latest: deque[Message] = deque(maxlen=200)
        self.last_arrival = -math.inf
        self.raised: Counter[str] = Counter()
        self._arrived = anyio.Event()

    @classmethod
    async def load(cls, ledger: Ledger) -> Self:
        rows = await ledger.database.rows("SELECT message FROM outbox WHERE status = 'pending' ORDER BY id")
        [(last_id,)] = await ledger.database.rows("SELECT coalesce(max(id), 0) FROM outbox")
        return cls(ledger, [MESSAGE.validate_json(text) for (text,) in rows], last_id)

    def add(
        self, alert: Alert, chat: Chat | None, headline: str, *, deliver: bool, topic: int | None = None
    ) -> None:
        """The message is logged and becomes pending once it has been committed."""
        self._last_id += 1
        self.raised[str(alert.kind)] += 1
        alert = replace(alert, workload=replace(alert.workload, shares=(), launcher=None))
        message = Message(self._last_id, alert, chat, "pending" if deliver else "logged", topic=topic)

        def release() -> None:
            good_news = alert.kind in (Kind.RESOLVED, Kind.DIGEST, Kind.RUN_DONE)
            say = log.info if good_news else log.error if alert.loud else log.warning
            say(
                "alert",
                kind=str(alert.kind),
                workload=alert.workload.name,
                id=alert.workload.id,
                text=headline,
            )
            if deliver:
                self.pending[message.id] = message
                self.last_arrival = anyio.current_time()
                self._arrived.set()

        self.save(message)
        self._ledger.after_commit(release)

    def save(self, message: Message) -> None:
        self._ledger.stage(
            ("outbox", message.id),
            "REPLACE INTO outbox VALUES (?, ?, ?, ?, ?, ?)",
            message.id,
            message.alert.workload.lineage,
            message.telegram_id,
            message.alert.time,
            message.status,
            MESSAGE.dump_json(message).decode(),
        )

    async def settle(self, messages: list[Message], status: Status, now: float) -> None:
        for message in messages:
            message.status, message.settled = status, now
            self.pending.pop(message.id, None)
            if status == "sent":
                self._latest.append(message)
            self.save(message)
        await self._ledger.commit()

    async def delivered(self, lineage: str) -> list[Message]:
        """Oldest first."""
        found = await self._sent("subject = ? ORDER BY id DESC LIMIT 200", lineage)
        return [message for message in found if message.alert.workload.lineage == lineage]

    async def sent_as(self, chat: int, telegram_id: int) -> list[Message]:
        """The alerts in one Telegram message."""
        found = await self._sent("telegram_id = ?", telegram_id)
        return [message for message in found if (message.sent_to, message.telegram_id) == (chat, telegram_id)]

    async def _sent(self, where: str, value: object) -> list[Message]:
        """Those rows, and the latest messages, which a full disk may not have. What cannot be read is left
        out: without it, a message loses only its thread."""
        found: dict[int, Message] = {}
        with contextlib.suppress(StoreError):
            query = f"SELECT id, message FROM outbox WHERE status = 'sent' AND {where}"
            for key, text in await self._ledger.database.rows(query, value):
                with contextlib.suppress(ValueError):
                    found[key] = MESSAGE.validate_json(text)
        return [message for _, message in sorted((found | {each.id: each for each in self._latest}).items())]

    async def arrival(self) -> None:
        await self._arrived.wait()
        self._arrived = anyio.Event()

    def prune(self, now: float) -> None:
        statement = "DELETE FROM outbox WHERE status != 'pending' AND raised < ?"
        self._ledger.stage("prune outbox", statement, now - KEEP_SECONDS)
