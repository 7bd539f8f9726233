"""Writes to chats: within the flood limits, and following groups that have moved."""

from typing import Any, NamedTuple

import structlog

from watchdog.notify.pace import Pace
from watchdog.notify.telegram import Moved, NoTopic, Passing, Telegram
from watchdog.store.ledger import Ledger, fact
from watchdog.store.outbox import Chat

log = structlog.get_logger()


class Place(NamedTuple):
    chat: Chat
    topic: int | None = None


class Chats:
    def __init__(self, telegram: Telegram, pace: Pace, ledger: Ledger) -> None:
        self.telegram = telegram
        self._pace = pace
        self._ledger = ledger
        self._moves: dict[str, int] = {}

    async def load(self) -> None:
        self._moves = await fact(self._ledger.database, "chat moves", {})

    def current(self, chat: Chat) -> Chat:
        return self._moves.get(str(chat), chat)

    def follow(self, chat: Chat, to: int) -> None:
        """A group has become a supergroup."""
        if self.current(chat) != to:
            log.warning("chat moved", chat=chat, detail=str(Moved(to)))
            self._moves[str(chat)] = to
            self._ledger.set_fact("chat moves", self._moves)

    async def ready(self, chat: Chat) -> None:
        await self._pace.ready(self.current(chat))

    async def send(
        self, place: Place, fields: dict[str, Any], *, reply_to: int | None = None, photo: bytes | None = None
    ) -> dict[str, Any]:
        """Returns the message as Telegram describes it."""
        if reply_to:
            fields = fields | {
                "reply_parameters": {"message_id": reply_to, "allow_sending_without_reply": True}
            }
        method = "sendPhoto" if photo else "sendMessage"
        # Telegram refuses the id of the General topic, which is where a message with none goes.
        if place.topic and place.topic != 1:
            try:
                return await self.call(place.chat, method, fields | {"message_thread_id": place.topic}, photo)
            except NoTopic:
                log.warning(
                    "no such topic; sending to General", chat=place.chat, message_thread_id=place.topic
                )
        return await self.call(place.chat, method, fields, photo)

    async def call(
        self, chat: Chat, method: str, fields: dict[str, Any], photo: bytes | None = None
    ) -> dict[str, Any]:
        target = self.current(chat)
        await self._pace.take_turn(target)
        try:
            result = await self.telegram.call(method, {"chat_id": target, **fields}, photo=photo)
        except Moved as error:
            self.follow(chat, error.chat)
            raise Passing(str(error), retry_after=0.01) from None
        except Passing as error:
            self._pace.pause(target, error.retry_after)
            raise
        return result if isinstance(result, dict) else {}
