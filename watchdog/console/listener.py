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
from watchdog.console.charts import Charts
from watchdog.console.commands import HELP, Commands
from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind
from watchdog.notify import parcels
from watchdog.notify.chats import Chats, Place
from watchdog.notify.markup import as_html, fitted
from watchdog.notify.telegram import NO_PREVIEW, Conflict, Passing, TelegramError
from watchdog.store.ledger import Ledger, fact
from watchdog.store.outbox import Outbox
from watchdog.store.schema import StoreError
from watchdog.store.snoozes import ON_IT_SECONDS, Snoozes
from watchdog.text import clean

log = structlog.get_logger()

_POLL_SECONDS = 45
# Telegram keeps commands for a day. One that is older than this was meant for another moment.
STALE_SECONDS = 120
RETRY_WAITS = (1.0, 60.0)
_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?:\s+(.*))?", re.DOTALL)


class _Party(BaseModel):
    id: int
    first_name: str = ""
    username: str = ""


class _Message(BaseModel):
    message_id: int
    chat: _Party
    sender: _Party | None = Field(None, alias="from")
    date: int = 0
    text: str = ""
    message_thread_id: int | None = None
    is_topic_message: bool = False
    migrate_to_chat_id: int | None = None


class _Press(BaseModel):
    id: str
    sender: _Party = Field(alias="from")
    message: _Message | None = None
    data: str = ""


class Listener:
    def __init__(self, config: Config, chats: Chats, charts: Charts, outbox: Outbox, ledger: Ledger) -> None:
        assert config.settings.telegram and config.settings.telegram.chat_id
        self._table = config.settings.telegram
        self._configured = {config.settings.telegram.chat_id, *config.rules.chats}
        self._chats = chats
        self._charts = charts
        self._outbox = outbox
        self._ledger = ledger
        self._snoozes = Snoozes(ledger.database)
        self._commands = Commands(config.settings.state_dir, self._snoozes, self._table.zone)
        self._bot: dict[str, Any] | None = None

    async def run(self) -> None:
        failures, warned = 0, -math.inf
        while True:
            try:
                await self._poll()
                failures = 0
            except TelegramError as error:
                if isinstance(error, Conflict):
                    self._ledger.set_fact("conflict", {"epoch": clock.now().epoch, "error": str(error)})
                # With two pollers, conflicts and successes alternate.
                if isinstance(error, Conflict) and anyio.current_time() - warned > 3600:
                    log.warning("commands cannot be heard", error=str(error))
                    warned = anyio.current_time()
                elif not failures:
                    log.info("polling failed", error=str(error))
                await anyio.sleep(
                    getattr(error, "retry_after", 0) or min(RETRY_WAITS[0] * 2**failures, RETRY_WAITS[1])
                )
                failures = min(failures + 1, 10)

    async def _poll(self) -> None:
        telegram = self._chats.telegram
        if self._bot is None:
            self._bot = await telegram.call("getMe", {})
            with contextlib.suppress(TelegramError):
                await telegram.call(
                    "setMyCommands", {"commands": [{"command": c, "description": d} for c, d in HELP.items()]}
                )
        key = f"offset of bot {(self._bot or {}).get('id')}"
        fields = {"timeout": _POLL_SECONDS, "allowed_updates": ["message", "callback_query"]}
        offset = await fact(self._ledger.database, key, 0)
        while True:
            for update in await telegram.call("getUpdates", fields | {"offset": offset}, _POLL_SECONDS + 15):
                # After a week of silence the ids start anywhere, so this is the last one and not the highest.
                offset = update["update_id"] + 1
                self._ledger.set_fact(key, offset)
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
        chats = {str(self._chats.current(each)).lower() for each in self._configured}
        users = {str(user).lower() for user in self._table.allowed_users}
        heard = not chats.isdisjoint(_names(chat)) and (not users or not users.isdisjoint(_names(sender)))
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
        if now + self._chats.telegram.clock_ahead - message.date > STALE_SECONDS:
            log.info("dropped a stale command", command=found[1][:32])
            return
        command, who = found[1].lower(), _who(message.sender)
        log.info("command", command=command[:32], by=who)
        answer = await self._commands.answer(command, clean(found[3] or ""), who, now)
        if self._ledger.trouble:
            answer.lines.insert(0, "This may be out of date: the state is not being saved.")
        place = Place(message.chat.id, message.message_thread_id if message.is_topic_message else None)
        fields = NO_PREVIEW | {"text": fitted(answer.lines), "disable_notification": True}
        try:
            sent = await self._chats.send(place, fields, reply_to=message.message_id)
        except Passing:
            sent = await self._chats.send(place, fields, reply_to=message.message_id)
        if answer.chart_of:
            self._charts.want(place, answer.chart_of, sent.get("message_id"))

    async def _take_press(self, press: _Press) -> None:
        message, now, who = press.message, clock.now().epoch, _who(press.sender)
        heard = message and self._is_heard(message.chat, press.sender)
        parcel = await self._outbox.sent_as(message.chat.id, message.message_id) if message and heard else []
        live = [each.alert for each in parcel if not await self._is_over(each.alert)]
        if not live or press.data not in parcels.BUTTONS:
            await self._acknowledge(
                press, "That alert is over." if heard else "This bot does not take answers from you."
            )
            return
        try:
            said = await self._hush(press.data, live, who, now)
        except StoreError as error:
            await self._acknowledge(press, f"Not saved: {error}")
            return
        log.info(
            "answered", workload=parcel[0].alert.workload.name, button=parcels.BUTTONS[press.data], by=who
        )
        await self._acknowledge(press, said)
        lead = (parcel := parcels.costliest_first(parcel))[0]
        lead.answers = [*lead.answers[-2:], said]
        self._outbox.save(lead)
        text = as_html(parcels.text_of(parcel, lead.settled or now))
        fields = {
            "message_id": lead.telegram_id,
            "text": text,
            "parse_mode": "HTML",
            **parcels.keyboard(lead.alert),
        }
        await self._chats.call(lead.sent_to or 0, "editMessageText", NO_PREVIEW | fields)

    async def _is_over(self, alert: Alert) -> bool:
        later = [*await self._outbox.delivered(alert.workload.lineage), *self._outbox.pending.values()]
        return any(
            m.alert.kind is Kind.RESOLVED and parcels.episode_of(m.alert) == parcels.episode_of(alert)
            for m in later
        )

    async def _hush(self, button: str, alerts: list[Alert], who: str, now: float) -> str:
        if button == "on-it":
            await self._snoozes.on_it(map(parcels.episode_of, alerts), who, now)
            return f"👀 {who} is on it: no reminders until {self._commands.until(now + ON_IT_SECONDS)}."
        seconds = int(button.partition(":")[2]) * 3600
        await self._snoozes.snooze([alert.workload.lineage for alert in alerts], seconds, who, now)
        what = "it" if len(alerts) == 1 else f"all {len(alerts)}"
        return f"🔕 {who} snoozed {what} until {self._commands.until(now + seconds)}."

    async def _acknowledge(self, press: _Press, text: str) -> None:
        """A button spins until this. It fails for a press that has waited, which still counts."""
        with contextlib.suppress(TelegramError):
            await self._chats.telegram.call(
                "answerCallbackQuery", {"callback_query_id": press.id, "text": text[:190]}
            )


def _names(party: _Party | None) -> tuple[str, ...]:
    return (str(party.id), f"@{party.username.lower()}") if party else ()


def _who(sender: _Party | None) -> str:
    return clean(sender.first_name or sender.username or str(sender.id), 40) if sender else "Someone"
