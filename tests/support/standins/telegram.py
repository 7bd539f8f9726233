"""The demo's Telegram stand-in, with the real limits on size, HTML and rate, and with users who write."""

import email
import json
import re
import secrets
import struct
import threading
import time

from tests.support.standins.server import StandIn
from watchdog.demo import telegram
from watchdog.demo.server import Reply
from watchdog.demo.telegram import Shown, without_markup

_TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre", "blockquote"}


def failure(status, description, **parameters):
    hints = {"parameters": parameters} if parameters else {}
    return Reply(status, {"ok": False, "error_code": status, "description": description, **hints})


class Refusal(Exception):
    """An error that the Bot API would answer with."""

    def __init__(self, status, description, **parameters):
        super().__init__(description)
        self.reply = failure(status, description, **parameters)


class Telegram(StandIn, telegram.Telegram):
    """A simulated Telegram bot that refuses what the real API refuses, and can be made to fail."""

    def __init__(self, *chats):
        super().__init__()
        self.chats = set(chats)
        self.moved = {}
        self.updates = []
        self._last_update = 1000
        self.edits = []
        self.photos = []
        self.toasts = []
        """The answers to button presses."""
        self.topics = set()
        self.other_poller = False
        self._news = threading.Condition(self.lock)
        self._writes = []

    def answer(self, request):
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

    def _on_sendmessage(self, fields):
        return self._post(self.messages, fields, render(fields["text"], fields))

    def _on_sendphoto(self, fields):
        width, height = struct.unpack(">II", fields["photo"][16:24])
        if (
            not fields["photo"].startswith(b"\x89PNG")
            or width + height > 10_000
            or len(fields["photo"]) > 10e6
        ):
            raise Refusal(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        return self._post(self.photos, fields, "")

    def _post(self, kept, fields, text):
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

    def _on_editmessagetext(self, fields):
        chat, text = self._chat(fields), render(fields["text"], fields)
        versions = [m for m in self.messages + self.edits if (m.chat, m.id) == (chat, fields["message_id"])]
        if not versions or versions[-1].text == text:
            raise Refusal(
                400, f"Bad Request: message {'is not modified' if versions else 'to edit not found'}"
            )
        self._count(chat)
        self.edits.append(Shown(fields["message_id"], chat, text, fields, time.monotonic()))
        return {"message_id": fields["message_id"], "chat": {"id": chat}}

    def _on_answercallbackquery(self, fields):
        self.toasts.append(render(fields["text"], {}, 200))
        return True

    def _on_setmycommands(self, fields):
        if not all(re.fullmatch("[a-z0-9_]{1,32}", each["command"]) for each in fields["commands"]):
            raise Refusal(400, "Bad Request: BOT_COMMAND_INVALID")
        return True

    def _on_getme(self, fields):
        return {"id": 123456789, "is_bot": True, "username": "demo_watchdog_bot"}

    def _on_getchat(self, fields):
        return _chat_object(self._chat(fields))

    def _on_getupdates(self, fields):
        self.updates = [update for update in self.updates if update["update_id"] >= fields.get("offset", 0)]
        self._news.wait_for(lambda: self.updates or self.other_poller, min(fields.get("timeout", 0), 50))
        if self.other_poller:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.updates[:100]

    def say(self, text, chat, user=7, age=0, **more):
        """Someone writes in a chat."""
        message = {
            "message_id": 10**6,
            "date": int(time.time() - age),
            "chat": _chat_object(chat),
            "text": text,
        }
        self._update("message", message | more, user)

    def press(self, message, label, user=7):
        [data] = (
            b["callback_data"]
            for b in message.fields["reply_markup"]["inline_keyboard"][0]
            if b["text"] == label
        )
        stub = {"message_id": message.id, "chat": _chat_object(message.chat), "date": 0}
        self._update("callback_query", {"id": secrets.token_hex(4), "message": stub, "data": data}, user)

    def _update(self, kind, event, user):
        with self._news:
            self._last_update += 1
            sender = {"id": user, "is_bot": False, "first_name": f"User {user}"}
            self.updates.append({"update_id": self._last_update, kind: event | {"from": sender}})
            self._news.notify_all()

    def _chat(self, fields):
        chat = fields["chat_id"]
        if chat in self.moved:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, description, migrate_to_chat_id=self.moved[chat])
        if chat not in self.chats:
            raise Refusal(400, "Bad Request: chat not found")
        return int(chat)

    def _count(self, chat):
        now = time.monotonic()

        def within(seconds, only):
            return sum(at > now - seconds and only in (None, to) for to, at in self._writes)

        # One message a second in a chat, but short bursts pass.
        if within(3, chat) > 3 or within(1, None) >= 30 or (chat < 0 and within(60, chat) >= 20):
            self.violations.append(f"a flood limit was broken in chat {chat}")
            raise Refusal(429, "Too Many Requests: retry after 3", retry_after=3)
        self._writes = [*self._writes[-999:], (chat, now)]


def _fields(request):
    content_type = request.headers.get("Content-Type", "")
    if not content_type.startswith("multipart/"):
        return json.loads(request.body or "{}")
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + request.body)
    parts = {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
        for part in form.walk()
    }
    return {name: value if name == "photo" else json.loads(value) for name, value in parts.items() if name}


def _chat_object(chat):
    return {"id": chat, **({"type": "supergroup", "title": "GPUs"} if chat < 0 else {"type": "private"})}


def render(text, fields, limit=4096):
    """Returns the text that a chat would show, or raises the Refusal that Telegram would answer with."""
    if fields.get("parse_mode") == "HTML":
        opened = []
        for tag in re.finditer(r"<(/?)([\w-]*)[^<>]*(>?)", text):
            if tag[2] not in _TAGS or not tag[3] or (tag[1] and opened[-1:] != [tag[2]]):
                raise Refusal(400, f'Bad Request: can\'t parse entities: Unsupported start tag "{tag[2]}"')
            opened = opened[:-1] if tag[1] else [*opened, tag[2]]
        if opened:
            raise Refusal(400, "Bad Request: can't parse entities: Can't find end tag")
        text = without_markup(text)
    if not text.strip():
        raise Refusal(400, "Bad Request: message text is empty")
    if len(text.encode("utf-16-le")) > 2 * limit:
        raise Refusal(400, "Bad Request: message is too long")
    return text
