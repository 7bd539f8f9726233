"""A stand-in for the Telegram Bot API, which holds to its limits on size, HTML and rate."""

import email
import html
import json
import re
import secrets
import struct
import threading
import time
from dataclasses import dataclass
from typing import Any

from watchdog.demo.server import Reply, Request, StandIn

_TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre", "blockquote"}


def failure(status: int, description: str, **parameters: int) -> Reply:
    hints = {"parameters": parameters} if parameters else {}
    return Reply(status, {"ok": False, "error_code": status, "description": description, **hints})


class Refusal(Exception):
    def __init__(self, status: int, description: str, **parameters: int) -> None:
        self.reply = failure(status, description, **parameters)


@dataclass
class Shown:
    """A message as a chat shows it."""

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


class Telegram(StandIn):
    def __init__(self, *chats: int) -> None:
        super().__init__()
        self.token = f"123456789:{secrets.token_urlsafe(26)}"
        self.chats = set(chats)
        self.moved: dict[int, int] = {}
        self.messages: list[Shown] = []
        self.updates: list[dict[str, Any]] = []
        self._last_update = 1000
        self.edits: list[Shown] = []
        self.photos: list[Shown] = []
        self.toasts: list[str] = []
        """The answers to button presses."""
        self.topics: set[int] = set()
        self.other_poller = False
        self._news = threading.Condition(self.lock)
        self._last_id = 0
        self._writes: list[tuple[int, float]] = []

    def answer(self, request: Request) -> Reply:
        token, _, method = request.path.removeprefix("/bot").partition("/")
        if token != self.token:
            return failure(401, "Unauthorized")
        handler = getattr(self, f"_on_{method.lower()}", None)
        if handler is None:
            return self.refuse(request)
        try:
            return Reply(200, {"ok": True, "result": handler(_fields(request))})
        except Refusal as refusal:
            return refusal.reply

    def _on_sendmessage(self, fields: dict[str, Any]) -> dict[str, Any]:
        return self._post(self.messages, fields, _shown(fields["text"], fields, 4096))

    def _on_sendphoto(self, fields: dict[str, Any]) -> dict[str, Any]:
        width, height = struct.unpack(">II", fields["photo"][16:24])
        if (
            not fields["photo"].startswith(b"\x89PNG")
            or width + height > 10_000
            or len(fields["photo"]) > 10e6
        ):
            raise Refusal(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        return self._post(self.photos, fields, "")

    def _post(self, kept: list[Shown], fields: dict[str, Any], text: str) -> dict[str, Any]:
        chat = self._chat(fields)
        if fields.get("message_thread_id", 0) not in {0, *self.topics} - {1}:
            raise Refusal(400, "Bad Request: message thread not found")
        buttons = (
            button for row in fields.get("reply_markup", {}).get("inline_keyboard", ()) for button in row
        )
        if any(len(button["callback_data"].encode()) > 64 for button in buttons):
            raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        self._count(chat)
        self._last_id += 1
        kept.append(Shown(self._last_id, chat, text, fields, time.monotonic()))
        return {"message_id": self._last_id, "chat": {"id": chat}}

    def _on_editmessagetext(self, fields: dict[str, Any]) -> dict[str, Any]:
        chat, text = self._chat(fields), _shown(fields["text"], fields, 4096)
        versions = [m for m in self.messages + self.edits if (m.chat, m.id) == (chat, fields["message_id"])]
        if not versions or versions[-1].text == text:
            raise Refusal(
                400, f"Bad Request: message {'is not modified' if versions else 'to edit not found'}"
            )
        self._count(chat)
        self.edits.append(Shown(fields["message_id"], chat, text, fields, time.monotonic()))
        return {"message_id": fields["message_id"], "chat": {"id": chat}}

    def _on_answercallbackquery(self, fields: dict[str, Any]) -> bool:
        self.toasts.append(_shown(fields["text"], {}, 200))
        return True

    def _on_setmycommands(self, fields: dict[str, Any]) -> bool:
        if not all(re.fullmatch("[a-z0-9_]{1,32}", each["command"]) for each in fields["commands"]):
            raise Refusal(400, "Bad Request: BOT_COMMAND_INVALID")
        return True

    def _on_getme(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"id": 123456789, "is_bot": True, "username": "demo_watchdog_bot"}

    def _on_getchat(self, fields: dict[str, Any]) -> dict[str, Any]:
        return _chat_object(self._chat(fields))

    def _on_getupdates(self, fields: dict[str, Any]) -> list[dict[str, Any]]:
        self.updates = [update for update in self.updates if update["update_id"] >= fields.get("offset", 0)]
        self._news.wait_for(lambda: self.updates or self.other_poller, min(fields.get("timeout", 0), 50))
        if self.other_poller:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.updates[:100]

    def say(self, text: str, chat: int, user: int = 7, age: float = 0, **more: Any) -> None:
        """Someone writes in a chat."""
        message = {
            "message_id": 10**6,
            "date": int(time.time() - age),
            "chat": _chat_object(chat),
            "text": text,
        }
        self._update("message", message | more, user)

    def press(self, message: Shown, label: str, user: int = 7) -> None:
        [data] = (
            b["callback_data"]
            for b in message.fields["reply_markup"]["inline_keyboard"][0]
            if b["text"] == label
        )
        stub = {"message_id": message.id, "chat": _chat_object(message.chat), "date": 0}
        self._update("callback_query", {"id": secrets.token_hex(4), "message": stub, "data": data}, user)

    def _update(self, kind: str, event: dict[str, Any], user: int) -> None:
        with self._news:
            self._last_update += 1
            sender = {"id": user, "is_bot": False, "first_name": f"User {user}"}
            self.updates.append({"update_id": self._last_update, kind: event | {"from": sender}})
            self._news.notify_all()

    def _chat(self, fields: dict[str, Any]) -> int:
        chat = fields["chat_id"]
        if chat in self.moved:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, description, migrate_to_chat_id=self.moved[chat])
        if chat not in self.chats:
            raise Refusal(400, "Bad Request: chat not found")
        return int(chat)

    def _count(self, chat: int) -> None:
        now = time.monotonic()

        def within(seconds: float, only: int | None) -> int:
            return sum(at > now - seconds and only in (None, to) for to, at in self._writes)

        # One message a second in a chat, but short bursts pass.
        if within(3, chat) > 3 or within(1, None) >= 30 or (chat < 0 and within(60, chat) >= 20):
            self.violations.append(f"a flood limit was broken in chat {chat}")
            raise Refusal(429, "Too Many Requests: retry after 3", retry_after=3)
        self._writes = [*self._writes[-999:], (chat, now)]


def _fields(request: Request) -> Any:
    content_type = request.headers.get("Content-Type", "")
    if not content_type.startswith("multipart/"):
        return json.loads(request.body or "{}")
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + request.body)
    parts: dict[Any, Any] = {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
        for part in form.walk()
    }
    return {name: value if name == "photo" else json.loads(value) for name, value in parts.items() if name}


def _chat_object(chat: int) -> dict[str, Any]:
    return {"id": chat, **({"type": "supergroup", "title": "GPUs"} if chat < 0 else {"type": "private"})}


def _shown(text: str, fields: dict[str, Any], limit: int) -> str:
    if fields.get("parse_mode") == "HTML":
        opened: list[str] = []
        for tag in re.finditer(r"<(/?)([\w-]*)[^<>]*(>?)", text):
            if tag[2] not in _TAGS or not tag[3] or (tag[1] and opened[-1:] != [tag[2]]):
                raise Refusal(400, f'Bad Request: can\'t parse entities: Unsupported start tag "{tag[2]}"')
            opened = opened[:-1] if tag[1] else [*opened, tag[2]]
        if opened:
            raise Refusal(400, "Bad Request: can't parse entities: Can't find end tag")
        text = html.unescape(re.sub(r"<[^<>]*>", "", text))
    if not text.strip():
        raise Refusal(400, "Bad Request: message text is empty")
    if len(text.encode("utf-16-le")) > 2 * limit:
        raise Refusal(400, "Bad Request: message is too long")
    return text
