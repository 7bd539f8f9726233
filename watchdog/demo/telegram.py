"""A stand-in for the Telegram Bot API, which keeps the messages that it is sent."""

import html
import json
import re
import secrets
import time
from dataclasses import dataclass
from typing import Any

from watchdog.demo.server import Reply, Request, StandIn


@dataclass
class Shown:
    """A Telegram message as its chat shows it: the text has no markup left."""

    id: int
    chat: int
    text: str
    fields: dict[str, Any]
    at: float

    @property
    def loud(self) -> bool:
        return not self.fields.get("disable_notification")

    @property
    def kind(self) -> str:
        return self.text.rpartition("[")[2].removesuffix("]")


def without_markup(text: str) -> str:
    return html.unescape(re.sub(r"<[^<>]*>", "", text))


def message_object(message_id: int, chat: dict[str, Any]) -> dict[str, Any]:
    """Returns the least that the Bot API says of a message."""
    return {"message_id": message_id, "date": int(time.time()), "chat": chat}


class Telegram(StandIn):
    """A simulated Telegram bot. Text messages are kept in `messages`; charts are accepted and dropped."""

    def __init__(self) -> None:
        super().__init__()
        self.token = f"123456789:{secrets.token_urlsafe(26)}"
        self.messages: list[Shown] = []
        self._last_id = 0

    def answer(self, request: Request) -> Reply:
        method = request.path.removeprefix(f"/bot{self.token}/")
        if method not in ("sendMessage", "sendPhoto", "editMessageText"):
            return self.refuse(request)
        self._last_id += 1
        fields: dict[str, Any] = json.loads(request.body) if method != "sendPhoto" else {"chat_id": 0}
        if method == "sendMessage":
            text = without_markup(fields["text"]) if fields.get("parse_mode") == "HTML" else fields["text"]
            self.messages.append(Shown(self._last_id, fields["chat_id"], text, fields, time.monotonic()))
        return Reply(
            200,
            {
                "ok": True,
                "result": message_object(self._last_id, {"id": fields["chat_id"], "type": "private"}),
            },
        )
