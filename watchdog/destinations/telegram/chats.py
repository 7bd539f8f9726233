"""Writes to chats: within the flood limits, and following groups that have moved."""

from typing import Any

import structlog

from watchdog.destinations.telegram.api import BotApi, Moved, NoTopic, in_topic
from watchdog.destinations.telegram.pace import Pace
from watchdog.errors import WatchdogError
from watchdog.model.delivery import Channel
from watchdog.notify.destination import Address, Misconfigured, Retryable
from watchdog.store.metadata import Metadata

log = structlog.get_logger()

_MOVES = "chat moves"


class Chats:
    """The only way by which the daemon writes to a chat."""

    def __init__(self, api: BotApi, pace: Pace, metadata: Metadata) -> None:
        self.api = api
        self._pace = pace
        self._metadata = metadata
        self._ids: dict[Channel, int] = {}
        """The number of each chat that the config gives as `@name`. Telegram's updates have only numbers."""

    def current(self, chat: Channel) -> Channel:
        """Returns the id that a chat has now."""
        return self._metadata.get(_MOVES, dict[str, Channel]()).get(str(chat), chat)

    def follow(self, chat: Channel, to: int) -> None:
        """Notes that a group has become a supergroup."""
        if self.current(chat) != to:
            log.warning("chat moved", chat=chat, detail=str(Moved(to)))
            self._metadata.set(_MOVES, self._metadata.get(_MOVES, dict[str, Channel]()) | {str(chat): to})

    def number(self, chat: Channel) -> Channel:
        """Returns the id by which Telegram speaks of a chat, once that is known."""
        return self._ids.get(chat := self.current(chat), chat)

    async def look_up(self, chat: Channel) -> None:
        """Asks for the number behind an `@name`. If there is none yet, the first message sent there gives it."""
        if isinstance(self.number(chat), str):
            try:
                self._learn(chat, await self.api.call("getChat", {"chat_id": chat}))
            except Retryable:
                raise
            except WatchdogError as error:
                log.info("a chat could not be looked up", chat=chat, error=str(error))

    def _learn(self, chat: Channel, about: object) -> None:
        if isinstance(chat, str) and isinstance(about, dict) and isinstance(about.get("id"), int):
            if chat not in self._ids:
                self._pace.join(chat, about["id"])
            self._ids[chat] = about["id"]

    async def ready(self, chat: Channel) -> None:
        await self._pace.ready(self.number(chat))

    async def send(
        self,
        address: Address,
        fields: dict[str, Any],
        *,
        reply_to: int | str | None = None,
        photo: bytes | None = None,
    ) -> dict[str, Any]:
        """Returns the message as Telegram describes it."""
        chat, thread = address
        if reply_to:
            fields = fields | {
                "reply_parameters": {"message_id": reply_to, "allow_sending_without_reply": True}
            }
        method = "sendPhoto" if photo else "sendMessage"
        if topic := in_topic(thread):
            try:
                return await self.call(chat, method, fields | topic, photo)
            except NoTopic:
                log.warning("no such topic; sending to General", chat=chat, message_thread_id=thread)
        try:
            return await self.call(chat, method, fields, photo)
        except NoTopic as error:
            raise Misconfigured(
                f"{error} Reopen the General topic, or name an open one in message_thread_id."
            ) from None

    async def call(
        self, chat: Channel, method: str, fields: dict[str, Any], photo: bytes | None = None
    ) -> dict[str, Any]:
        target = self.current(chat)
        await self._pace.take_turn(self.number(chat))
        try:
            result = await self.api.call(method, {"chat_id": target, **fields}, photo=photo)
        except Moved as error:
            self.follow(chat, error.chat)
            raise Retryable(str(error), retry_after=0.01) from None
        except Retryable as error:
            self._pace.pause(self.number(chat), error.retry_after)
            raise
        message = result if isinstance(result, dict) else {}
        self._learn(target, message.get("chat"))
        return message
