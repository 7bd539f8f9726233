"""The demo's Telegram stand-in, with the real limits on size, HTML and rate, and with users who write."""

import email
import json
import re
import secrets
import struct
import threading
import time
from collections import deque

from tests.support.standins.server import StandIn
from watchdog.demo import telegram
from watchdog.demo.server import Reply
from watchdog.demo.telegram import Shown, message_object, without_markup

_TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre", "blockquote"}

BOT = {"id": 123456789, "is_bot": True, "first_name": "Watchdog", "username": "demo_watchdog_bot"}
_GIFTS = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels")
_ADMIN_RIGHTS = (
    "can_be_edited is_anonymous can_manage_chat can_delete_messages can_manage_video_chats can_restrict_members "
    "can_promote_members can_change_info can_invite_users can_post_stories can_edit_stories can_delete_stories "
    "can_send_welcome_messages"
)
_MEMBER_RIGHTS = (
    "can_send_messages can_send_audios can_send_documents can_send_photos can_send_videos can_send_video_notes "
    "can_send_voice_notes can_send_polls can_send_other_messages can_add_web_page_previews can_react_to_messages "
    "can_edit_tag can_change_info can_invite_users can_pin_messages can_manage_topics"
)
# What the bot can be in a group or channel, as getChatMember says it.
STANDINGS = {
    "member": {"status": "member"},
    "left": {"status": "left"},
    "kicked": {"status": "kicked", "until_date": 0},
    "muted": {"status": "restricted", "is_member": True, "until_date": 0}
    | dict.fromkeys(_MEMBER_RIGHTS.split(), False),
    "editor": {"status": "administrator", "can_post_messages": True}
    | dict.fromkeys(_ADMIN_RIGHTS.split(), False),
    "moderator": {"status": "administrator", "can_post_messages": False}
    | dict.fromkeys(_ADMIN_RIGHTS.split(), False),
}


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
        """The chats that the bot can see. A person's is among them once they have written to it."""
        self.about = {}
        """More fields of a chat, such as its `type` or `username`."""
        self.standings = {}
        """The bot's key in `STANDINGS`, for each chat of which it is not a plain member."""
        self.blocked = set()
        self.moved = {}
        self.updates = []
        self._last_update = 1000
        self.edits = []
        self.photos = []
        self.toasts = []
        """The answers to button presses."""
        self.topics = set()
        self.other_poller = False
        """Another program polls again whenever a call of ours has ended its own."""
        self.webhook = False
        self.exchanges = deque(maxlen=1000)
        """The method, fields and result of each call that succeeded."""
        self._waiting_poll = None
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
            result = handler(fields := _fields(request))
        except Refusal as refusal:
            return refusal.reply
        self.exchanges.append((method, fields, result))
        return Reply(200, {"ok": True, "result": result})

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
        chat = self._writable(fields)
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
        return message_object(self._last_id, self._chat_object(chat))

    def _on_editmessagetext(self, fields):
        chat, text = self._writable(fields), render(fields["text"], fields)
        versions = [m for m in self.messages + self.edits if (m.chat, m.id) == (chat, fields["message_id"])]
        if not versions or versions[-1].text == text:
            raise Refusal(
                400, f"Bad Request: message {'is not modified' if versions else 'to edit not found'}"
            )
        self._count(chat)
        self.edits.append(Shown(fields["message_id"], chat, text, fields, time.monotonic()))
        return message_object(fields["message_id"], self._chat_object(chat))

    def _on_answercallbackquery(self, fields):
        self.toasts.append(render(fields["text"], {}, 200))
        return True

    def _on_setmycommands(self, fields):
        if not all(re.fullmatch("[a-z0-9_]{1,32}", each["command"]) for each in fields["commands"]):
            raise Refusal(400, "Bad Request: BOT_COMMAND_INVALID")
        return True

    def _on_getme(self, fields):
        return BOT

    def _on_getchat(self, fields):
        chat = self._chat(fields)
        full = {
            "accent_color_id": 0,
            "max_reaction_count": 11,
            "accepted_gift_types": dict.fromkeys(_GIFTS, False),
        }
        return self._chat_object(chat) | full | self.about.get(chat, {})

    def _on_getchatmember(self, fields):
        assert fields["user_id"] == BOT["id"]
        return {"user": BOT} | STANDINGS[self.standings.get(self._current(fields), "member")]

    def _on_getupdates(self, fields):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.updates = [update for update in self.updates if update["update_id"] >= fields.get("offset", 0)]
        if not self.updates and fields.get("timeout"):
            # A call that has to wait ends the one that was waiting. It is the older that gets the error.
            self._waiting_poll = this = object()
            self._news.notify_all()

            def is_ended():
                return self.other_poller or self._waiting_poll is not this

            self._news.wait_for(lambda: self.updates or is_ended(), min(fields["timeout"], 50))
            if is_ended():
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.updates[:100]

    def say(self, text, chat, user=7, age=0, reply_to=None, **more):
        """Someone writes in a chat, perhaps in reply to one of the bot's messages."""
        message = message_object(10**6, self._chat_object(chat)) | {
            "date": int(time.time() - age),
            "text": text,
        }
        if reply_to:
            message["reply_to_message"] = message_object(reply_to.id, message["chat"]) | {"from": BOT}
        if chat > 0:
            self.chats.add(chat)
        self._update("message", message | more, user)

    def press(self, message, label, user=7):
        rows = message.fields["reply_markup"]["inline_keyboard"]
        [data] = (button["callback_data"] for row in rows for button in row if button["text"] == label)
        stub = message_object(message.id, self._chat_object(message.chat)) | {"date": 0}
        press = {"id": secrets.token_hex(4), "chat_instance": "1", "message": stub, "data": data}
        self._update("callback_query", press, user)

    def _update(self, kind, event, user):
        with self._news:
            self._last_update += 1
            sender = {"id": user, "is_bot": False, "first_name": f"User {user}"}
            self.updates.append({"update_id": self._last_update, kind: event | {"from": sender}})
            self._news.notify_all()

    def _chat_object(self, chat):
        """A chat as updates and messages have it. A username is optional there, so it is left out."""
        if chat > 0:
            return {"id": chat, "type": "private", "first_name": f"User {chat}"}
        return {"id": chat, "type": self.about.get(chat, {}).get("type", "supergroup"), "title": "GPUs"}

    def _number(self, fields):
        named = {f"@{about['username']}": chat for chat, about in self.about.items() if "username" in about}
        return named.get(str(fields["chat_id"]).lower(), fields["chat_id"])

    def _chat(self, fields):
        """Returns a chat that the bot can read, which takes neither membership nor rights."""
        if (chat := self._number(fields)) not in {*self.chats, *self.moved}:
            raise Refusal(400, "Bad Request: chat not found")
        return chat

    def _current(self, fields):
        if (chat := self._chat(fields)) in self.moved:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, description, migrate_to_chat_id=self.moved[chat])
        return chat

    def _writable(self, fields):
        chat = self._current(fields)
        standing, about = self.standings.get(chat, "member"), self.about.get(chat, {})
        if chat in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if standing in ("left", "kicked"):
            raise Refusal(403, "Forbidden: bot is not a member of the supergroup chat")
        if (
            standing == "muted"
            or (about.get("type") == "channel" and standing != "editor")
            or (standing == "member" and not about.get("permissions", {}).get("can_send_messages", True))
        ):
            raise Refusal(400, "Bad Request: not enough rights to send text messages to the chat")
        return chat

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
    return {name: _form_value(name, value) for name, value in parts.items() if name}


def _form_value(name, value):
    return value if name == "photo" else value.decode() if value.startswith(b"@") else json.loads(value)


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
