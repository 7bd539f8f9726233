"""The Telegram Bot API, with each failure sorted by what can be done about it."""

import contextlib
import json
import time
from email.utils import parsedate_to_datetime
from typing import Any

import anyio
import httpx

from watchdog.errors import WatchdogError
from watchdog.notify.destination import ChannelRefused, Misconfigured, Retryable, Undeliverable
from watchdog.text import hide
from watchdog.transport.client import new_client

SECONDS = 20
NO_PREVIEW: dict[str, Any] = {"link_preview_options": {"is_disabled": True}}

_TEXT_FAULTS = (
    "can't parse entities",
    "too long",
    "text is empty",
    "must be non-empty",
    "entities_too",
    "utf-8",
)
_CHAT_FAULTS = (
    "chat not found",
    "rights",
    "chat_",
    "peer_id",
    "deactivated",
    "chat is",
    "blocked",
    "channel_",
)
_EDIT_FAULTS = (
    "not modified",
    "to edit not found",
    "can't be edited",
    "no text in the message",
    "message_id_invalid",
)


def in_topic(topic: int | None) -> dict[str, Any]:
    """Returns the field that puts a message in a topic. Telegram refuses General's id, and needs none for it."""
    return {"message_thread_id": topic} if topic and topic != 1 else {}


class NoTopic(WatchdogError):
    """The forum topic does not exist, or is closed."""


class NotEdited(WatchdogError):
    """The message is gone or too old to edit, or has that text already."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.unchanged = "not modified" in message


class ChatRefused(ChannelRefused):
    """The bot may not write to a chat, or cannot find it."""

    def __init__(self, said: str) -> None:
        super().__init__(f"{said} Check chat_id, and add the bot to that chat or send it /start.")
        self.for_person = f"{said} They have to unblock the bot or send it /start, which also shows their id."
        """The same, if the chat is a person's own."""


class Conflict(WatchdogError):
    """Another program takes this bot's updates."""


class Moved(WatchdogError):
    """The group has a new id."""

    def __init__(self, chat: int) -> None:
        super().__init__(f"the group became a supergroup with the id {chat}. Set chat_id to that.")
        self.chat = chat


class BotApi:
    """Calls the methods of one bot."""

    def __init__(self, api_url: str, token: str) -> None:
        hide(token)
        hide(token.partition(":")[2])
        self._root = f"{api_url.rstrip('/')}/bot{token}/"
        self._client = new_client()
        self.clock_ahead = 0.0
        """How far Telegram's clock is ahead of ours."""

    async def call(
        self, method: str, fields: dict[str, Any], seconds: float = SECONDS, *, photo: bytes | None = None
    ) -> Any:
        body: dict[str, Any] = {"json": fields}
        if photo:
            form = {
                name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()
            }
            body = {"data": form, "files": {"photo": ("chart.png", photo, "image/png")}}
        # Errors from httpx can hold the URL, and so the token. None is let through, even as a cause.
        try:
            with anyio.fail_after(seconds):
                response = await self._client.post(self._root + method, **body)
        except (httpx.HTTPError, TimeoutError) as error:
            raise Retryable(
                f"Telegram could not be reached: {str(error).rstrip('.') or 'no answer'}."
            ) from None
        with contextlib.suppress(ValueError):
            self.clock_ahead = (
                parsedate_to_datetime(response.headers.get("date", "")).timestamp() - time.time()
            )
        try:
            reply = response.json()
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or "ok" not in reply:
            raise Retryable(
                f"Telegram answered {response.status_code}, and not in its own JSON. Check api_url."
            )
        if reply["ok"] is True:
            return reply.get("result")
        raise _refusal(response.status_code, reply)

    async def aclose(self) -> None:
        await self._client.aclose()


def _refusal(status: int, reply: dict[str, Any]) -> WatchdogError:
    description = str(reply.get("description", ""))[:200]
    said, lower = f'Telegram said "{description}".', description.lower()
    hints = reply["parameters"] if isinstance(reply.get("parameters"), dict) else {}
    if isinstance(hints.get("migrate_to_chat_id"), int):
        return Moved(hints["migrate_to_chat_id"])
    if status == 429 or status >= 500:
        wait = hints.get("retry_after")
        return Retryable(said, wait if isinstance(wait, int | float) else 0)
    if status == 409:
        return Conflict(
            f"{said} Another program {'has a webhook on' if 'webhook' in lower else 'polls'} this bot. "
            "Give the watchdog a bot of its own, or set commands = false. Alerts still go out."
        )
    if "thread not found" in lower or "topic_" in lower:
        return NoTopic(said)
    if any(sign in lower for sign in _EDIT_FAULTS):
        return NotEdited(said)
    if status in (401, 404):
        return Misconfigured(f"{said} The bot token is wrong or revoked; @BotFather has the right one.")
    if any(sign in lower for sign in _TEXT_FAULTS):
        return Undeliverable(said)
    if status == 403 or any(sign in lower for sign in _CHAT_FAULTS):
        return ChatRefused(said)
    return WatchdogError(said)
