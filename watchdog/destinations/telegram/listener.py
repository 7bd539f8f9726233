"""Hears buttons and commands by long polling, so no port is opened."""

import contextlib
import math
import re
from typing import Any

import anyio
import structlog
from pydantic import ValidationError

from watchdog import clock
from watchdog.config.load import Config
from watchdog.destinations.telegram.api import Conflict
from watchdog.destinations.telegram.buttons import Buttons, shown_in
from watchdog.destinations.telegram.charts import Charts
from watchdog.destinations.telegram.chats import Chats
from watchdog.destinations.telegram.commands import HELP, Answer, Commands, Question
from watchdog.destinations.telegram.markup import fitted, text_fields
from watchdog.destinations.telegram.permissions import Permissions
from watchdog.destinations.telegram.settings import TelegramTable
from watchdog.destinations.telegram.updates import ChatMessage, Press
from watchdog.errors import WatchdogError
from watchdog.model import Subject
from watchdog.notify.destination import Retryable
from watchdog.store.store import Store
from watchdog.text import clean
from watchdog.transport.backoff import doubling

log = structlog.get_logger()

_POLL_SECONDS = 45
# Telegram ends a poll after 50 s, so by then the daemon before us has none left.
_RESTART_SECONDS = 50
# Telegram keeps commands for a day. One that is older than this was meant for another moment.
STALE_SECONDS = 120
# A stranger's answer is dropped sooner than it holds up the others' commands.
_STRANGER_SECONDS = 2
RETRY_WAITS = (1.0, 60.0)
_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?:\s+(.*))?", re.DOTALL)


class Listener:
    """Takes the bot's updates, and answers each as far as its sender's permissions go."""

    def __init__(
        self, table: TelegramTable, config: Config, chats: Chats, charts: Charts, store: Store
    ) -> None:
        self._table = table
        self._people = config.people
        self._chats = chats
        self._charts = charts
        self._store = store
        self._permissions = Permissions(table, config, chats)
        self._commands = Commands(config, store.snoozes, table.zone)
        self._buttons = Buttons(table.title, chats, store, self._permissions, self._commands, config.people)
        self._bot: dict[str, Any] | None = None
        self._greeted: set[int] = set()
        """The strangers who have been answered since the last poll."""

    async def run(self) -> None:
        began, failures, warned = anyio.current_time(), 0, -math.inf
        while True:
            try:
                await self._poll()
                failures = 0
            except WatchdogError as error:
                now = anyio.current_time()
                if isinstance(error, Conflict) and now - began < _RESTART_SECONDS:
                    began = -math.inf  # Once, this can be the last poll of the daemon before us.
                elif isinstance(error, Conflict):
                    warning = f"Buttons and commands may go unheard: {error}"
                    self._store.metadata.warn(self._table.title, warning, clock.now().epoch)
                    # Two pollers take turns at the conflict, so a success does not mean that the other has gone.
                    if now - warned > 3600:
                        log.warning("commands cannot be heard", error=str(error))
                        warned = now
                elif not failures:
                    log.info("polling failed", error=str(error))
                await anyio.sleep(getattr(error, "retry_after", 0) or doubling(*RETRY_WAITS, failures))
                failures += 1

    async def _introduce(self) -> dict[str, Any]:
        """Learns the bot's own name and its chats' numbers, and sets its menu of commands."""
        api = self._chats.api
        bot: dict[str, Any] = await api.call("getMe", {})
        for chat in self._permissions.configured:
            await self._chats.look_up(chat)
        with contextlib.suppress(WatchdogError):
            await api.call(
                "setMyCommands", {"commands": [{"command": c, "description": d} for c, d in HELP.items()]}
            )
        return bot

    async def _poll(self) -> None:
        self._bot = self._bot or await self._introduce()
        key = f"offset of bot {self._bot.get('id')}"
        fields = {
            "timeout": _POLL_SECONDS,
            "allowed_updates": ["message", "callback_query"],
            "offset": self._store.metadata.get(key, 0),
        }
        self._greeted.clear()
        for update in await self._chats.api.call("getUpdates", fields, _POLL_SECONDS + 15):
            # After a week of silence the ids start anywhere, so this is the last one and not the highest.
            self._store.metadata.set(key, update["update_id"] + 1)
            await self._take(update)

    async def _take(self, update: dict[str, Any]) -> None:
        try:
            if "callback_query" in update:
                await self._buttons.take(Press.model_validate(update["callback_query"]))
            elif "message" in update:
                await self._take_message(ChatMessage.model_validate(update["message"]))
        except ValidationError:
            log.info("an update could not be read")
        except WatchdogError as error:
            log.info("an answer could not be sent", error=str(error))
        except Exception:
            log.exception("answering crashed")

    async def _take_message(self, message: ChatMessage) -> None:
        if message.migrate_to_chat_id and message.chat.id in self._permissions.configured:
            self._chats.follow(message.chat.id, message.migrate_to_chat_id)
        found, now = _COMMAND.fullmatch(message.text.strip()), clock.now().epoch
        own_name = str((self._bot or {}).get("username")).lower()
        if not found or (found[2] or own_name).lower() != own_name:
            return
        command, who = found[1].lower(), message.sender.called if message.sender else "Someone"
        is_greeting = command == "start" and bool(self._people)
        # Telegram's own clock dates the message, and this host's may be off.
        if not is_greeting and now + self._chats.api.clock_ahead - message.date > STALE_SECONDS:
            log.info("dropped a stale command", command=command[:32])
            return
        if not (scope := self._permissions.scope(message.chat, message.sender)):
            await self._take_from_stranger(message, command)
            return
        log.info("command", command=command[:32], by=who)
        question = Question(command, clean(found[3] or ""), who, scope, await self._replied_to(message))
        answer = await self._commands.answer(question, now)
        if is_greeting:
            answer.lines[:0] = self._permissions.greeting(message)
        elif self._store.writes.error:
            answer.lines.insert(0, "This may be out of date: the state is not being saved.")
        await self._reply(message, answer)

    async def _take_from_stranger(self, message: ChatMessage, command: str) -> None:
        """Once there are persons, anyone can learn how to become one."""
        chat, user = message.chat.id, message.sender.id if message.sender else 0
        log.info("ignored a stranger", chat=chat, user=user)
        asks = (
            command == "start"
            if chat == user
            else self._permissions.names_of(chat) and command in ("start", *HELP)
        )
        if self._people and asks and user not in self._greeted:
            self._greeted.add(user)
            with anyio.move_on_after(_STRANGER_SECONDS) as wait:
                await self._chats.ready(chat)
            if not wait.cancelled_caught:
                await self._reply(message, Answer(self._permissions.greeting(message)))

    async def _replied_to(self, message: ChatMessage) -> list[Subject]:
        """Returns the workloads of the alert that a message replies to, if it does."""
        if not message.reply_to_message:
            return []
        chat = message.chat.id
        names = [chat, *self._permissions.names_of(chat)]
        shown = await shown_in(self._store, self._table.title, names, message.reply_to_message.message_id)
        return [each.alert.subject for each in shown if not each.alert.subject.is_collective]

    async def _reply(self, message: ChatMessage, answer: Answer) -> None:
        text = text_fields(fitted(answer.lines), keep=[f"/{name}" for name in HELP])
        address, fields = message.address, text | {"disable_notification": True}
        try:
            sent = await self._chats.send(address, fields, reply_to=message.message_id)
        except Retryable:
            sent = await self._chats.send(address, fields, reply_to=message.message_id)
        if answer.chart_of:
            self._charts.want(address, answer.chart_of, sent.get("message_id"))
