"""Hears buttons and commands by long polling, so no port is opened."""

import contextlib
import math
import re
from typing import Any

import anyio
import structlog
from pydantic import BaseModel, Field, ValidationError

from watchdog import clock
from watchdog.config.load import Config
from watchdog.destinations.telegram.api import Conflict
from watchdog.destinations.telegram.charts import Charts
from watchdog.destinations.telegram.chats import Chats
from watchdog.destinations.telegram.commands import HELP, Commands
from watchdog.destinations.telegram.markup import BUTTONS, fitted, html_fields, keyboard, text_fields
from watchdog.destinations.telegram.settings import TelegramTable, configured_topics
from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Delivery, Receipt
from watchdog.notify import batching
from watchdog.notify.destination import Address, Retryable
from watchdog.store.schema import StoreError
from watchdog.store.snoozes import ON_IT_SECONDS
from watchdog.store.store import Store
from watchdog.text import clean
from watchdog.transport.backoff import doubling

log = structlog.get_logger()

_POLL_SECONDS = 45
# Telegram ends a poll after 50 s, so by then the daemon before us has none left.
_RESTART_SECONDS = 50
# Telegram keeps commands for a day. One that is older than this was meant for another moment.
STALE_SECONDS = 120
RETRY_WAITS = (1.0, 60.0)
_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?:\s+(.*))?", re.DOTALL)


class _Party(BaseModel):
    """A user or a chat."""

    id: int
    first_name: str = ""
    username: str = ""


class _Message(BaseModel):
    """Something that was written in a chat."""

    message_id: int
    chat: _Party
    sender: _Party | None = Field(None, alias="from")
    date: int = 0
    text: str = ""
    message_thread_id: int | None = None
    is_topic_message: bool = False
    migrate_to_chat_id: int | None = None


class _Press(BaseModel):
    """A press of a button under a message."""

    id: str
    sender: _Party = Field(alias="from")
    message: _Message | None = None
    data: str = ""


class Listener:
    """Takes the bot's updates, and answers those that come from a configured chat and an allowed user."""

    def __init__(
        self, table: TelegramTable, config: Config, chats: Chats, charts: Charts, store: Store
    ) -> None:
        self._table = table
        self._configured = configured_topics(table, config)
        self._chats = chats
        self._charts = charts
        self._store = store
        self._commands = Commands(config.settings.state_dir, store.snoozes, table.zone)
        self._bot: dict[str, Any] | None = None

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
        for chat in self._configured:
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
        for update in await self._chats.api.call("getUpdates", fields, _POLL_SECONDS + 15):
            # After a week of silence the ids start anywhere, so this is the last one and not the highest.
            self._store.metadata.set(key, update["update_id"] + 1)
            await self._take(update)

    async def _take(self, update: dict[str, Any]) -> None:
        try:
            if "callback_query" in update:
                await self._take_press(_Press.model_validate(update["callback_query"]))
            elif "message" in update:
                await self._take_message(_Message.model_validate(update["message"]))
        except ValidationError:
            log.info("an update could not be read")
        except WatchdogError as error:
            log.info("an answer could not be sent", error=str(error))
        except Exception:
            log.exception("answering crashed")

    def _is_heard(self, chat: _Party, sender: _Party | None) -> bool:
        users = {str(user).lower() for user in self._table.allowed_users}
        heard = chat.id in map(self._chats.number, self._configured) and (
            not users or not users.isdisjoint(_names(sender))
        )
        if not heard:
            log.info("ignored a stranger", chat=chat.id, user=sender and sender.id)
        return heard

    async def _take_message(self, message: _Message) -> None:
        if message.migrate_to_chat_id and message.chat.id in self._configured:
            self._chats.follow(message.chat.id, message.migrate_to_chat_id)
        found, now = _COMMAND.fullmatch(message.text.strip()), clock.now().epoch
        own_name = str((self._bot or {}).get("username")).lower()
        if (
            not found
            or (found[2] or own_name).lower() != own_name
            or not self._is_heard(message.chat, message.sender)
        ):
            return
        # Telegram's own clock dates the message, and this host's may be off.
        if now + self._chats.api.clock_ahead - message.date > STALE_SECONDS:
            log.info("dropped a stale command", command=found[1][:32])
            return
        command, who = found[1].lower(), _who(message.sender)
        log.info("command", command=command[:32], by=who)
        answer = await self._commands.answer(command, clean(found[3] or ""), who, now)
        if self._store.writes.error:
            answer.lines.insert(0, "This may be out of date: the state is not being saved.")
        address = Address(message.chat.id, message.message_thread_id if message.is_topic_message else None)
        fields = text_fields(fitted(answer.lines), keep=[f"/{name}" for name in HELP]) | {
            "disable_notification": True
        }
        try:
            sent = await self._chats.send(address, fields, reply_to=message.message_id)
        except Retryable:
            sent = await self._chats.send(address, fields, reply_to=message.message_id)
        if answer.chart_of:
            self._charts.want(address, answer.chart_of, sent.get("message_id"))

    async def _take_press(self, press: _Press) -> None:
        message, now, who = press.message, clock.now().epoch, _who(press.sender)
        heard = message and self._is_heard(message.chat, press.sender)
        batch = []
        if message and heard:
            batch = await self._alerts_in(message)
        live = [each.alert for each in batch if not await self._is_over(each.alert)]
        if not message or not live or press.data not in BUTTONS:
            await self._acknowledge(
                press, "That alert is over." if heard else "This bot does not take answers from you."
            )
            return
        try:
            said = await self._silence(press.data, live, who, now)
        except StoreError as error:
            await self._acknowledge(press, f"Not saved: {error}")
            return
        log.info("answered", workload=batch[0].alert.subject.name, button=BUTTONS[press.data], by=who)
        await self._acknowledge(press, said)
        lead = (batch := batching.costliest_first(batch))[0]
        lead.progress.notes = (*lead.progress.notes[-2:], said)
        self._store.outbox.save(lead)
        fields = html_fields(batching.message_for(batch, lead.progress.settled or now)) | keyboard(lead.alert)
        await self._chats.call(
            message.chat.id, "editMessageText", fields | {"message_id": message.message_id}
        )

    async def _alerts_in(self, message: _Message) -> list[Delivery]:
        """Returns what one of the bot's messages told of. Its receipt has the chat as the config gave it."""
        chat = message.chat.id
        for channel in {chat, *(each for each in self._configured if self._chats.number(each) == chat)}:
            if found := await self._store.outbox.sent_as(
                self._table.title, Receipt(channel, message.message_id)
            ):
                return found
        return []

    async def _is_over(self, alert: Alert) -> bool:
        outbox, name = self._store.outbox, self._table.title
        later = [*await outbox.delivered(name, alert.subject.lineage), *outbox.pending(name)]
        return any(each.alert.kind is Kind.RESOLVED and each.alert.episode == alert.episode for each in later)

    async def _silence(self, button: str, alerts: list[Alert], who: str, now: float) -> str:
        if button == "on-it":
            await self._store.snoozes.on_it([alert.episode for alert in alerts], who, now)
            return f"👀 {who} is on it: no reminders until {self._commands.until(now + ON_IT_SECONDS)}."
        seconds = int(button.partition(":")[2]) * 3600
        await self._store.snoozes.snooze([alert.subject.lineage for alert in alerts], seconds, who, now)
        what = "it" if len(alerts) == 1 else f"all {len(alerts)}"
        return f"🔕 {who} snoozed {what} until {self._commands.until(now + seconds)}."

    async def _acknowledge(self, press: _Press, text: str) -> None:
        """Stops a button's spinner. This fails for a press that has waited, which still counts."""
        with contextlib.suppress(WatchdogError):
            await self._chats.api.call(
                "answerCallbackQuery", {"callback_query_id": press.id, "text": text[:190]}
            )


def _names(party: _Party | None) -> tuple[str, ...]:
    return (str(party.id), f"@{party.username.lower()}") if party else ()


def _who(sender: _Party | None) -> str:
    return clean(sender.first_name or sender.username or str(sender.id), 40) if sender else "Someone"
