"""Writes to chats: within the flood limits, and following groups that have moved."""

from typing import Any

import structlog

from watchdog.destinations.telegram.api import BotApi, Moved, NoTopic
from watchdog.destinations.telegram.pace import Pace
from watchdog.model.delivery import Channel
from watchdog.notify.destination import Address, Retryable
from watchdog.store.metadata import Metadata

log = structlog.get_logger()

_MOVES = "chat moves"


class Chats:
    """The only way by which the daemon writes to a chat."""

    def __init__(self, api: BotApi, pace: Pace, metadata: Metadata) -> None:
        self.api = api
        self._pace = pace
        self._metadata = metadata

    def current(self, chat: Channel) -> Channel:
        """Returns the id that a chat has now."""
        return self._metadata.get(_MOVES, dict[str, Channel]()).get(str(chat), chat)

    def follow(self, chat: Channel, to: int) -> None:
        """Notes that a group has become a supergroup."""
        if self.current(chat) != to:
            log.warning("chat moved", chat=chat, detail=str(Moved(to)))
            self._metadata.set(_MOVES, self._metadata.get(_MOVES, dict[str, Channel]()) | {str(chat): to})

    async def ready(self, chat: Channel) -> None:
        await self._pace.ready(self.current(chat))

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
        # Telegram refuses the id of the General topic, which is where a message with none goes.
        if thread and thread != 1:
            try:
                return await self.call(chat, method, fields | {"message_thread_id": thread}, photo)
            except NoTopic:
                log.warning("no such topic; sending to General", chat=chat, message_thread_id=thread)
        return await self.call(chat, method, fields, photo)

    async def call(
        self, chat: Channel, method: str, fields: dict[str, Any], photo: bytes | None = None
    ) -> dict[str, Any]:
        target = self.current(chat)
        await self._pace.take_turn(target)
        try:
            result = await self.api.call(method, {"chat_id": target, **fields}, photo=photo)
        except Moved as error:
            self.follow(chat, error.chat)
            raise Retryable(str(error), retry_after=0.01) from None
        except Retryable as error:
            self._pace.pause(target, error.retry_after)
            raise
        return result if isinstance(result, dict) else {}
