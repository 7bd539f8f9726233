"""Telegram as the dispatcher sees it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from watchdog.destinations.spec import DestinationContext
from watchdog.destinations.telegram.api import BotApi, ChatRefused, NotEdited
from watchdog.destinations.telegram.charts import Charts
from watchdog.destinations.telegram.chats import Chats
from watchdog.destinations.telegram.listener import Listener
from watchdog.destinations.telegram.markup import html_fields, keyboard, mentions, plain_fields
from watchdog.destinations.telegram.pace import Pace
from watchdog.destinations.telegram.settings import TOKEN, TelegramTable, chat_and_topic, configured_topics
from watchdog.errors import WatchdogError
from watchdog.model import Kind
from watchdog.model.delivery import Channel, Receipt
from watchdog.notify.destination import Address, ChannelRefused, Misconfigured, Outgoing, Retryable


class TelegramSender:
    """A destination that is also `Routed`, `Editable` and `Interactive`."""

    def __init__(self, table: TelegramTable, context: DestinationContext) -> None:
        api = BotApi(table.api_url, TOKEN.read(table.token_file))
        context.stack.push_async_callback(api.aclose)
        self._table = table
        self._context = context
        self._configured = configured_topics(table, context.config)
        self._chats = Chats(api, context.kept.setdefault("pace", Pace()), context.store.metadata)
        self._charts = Charts(self._chats, context.config.settings.state_dir, table.zone)

    def address(self, routing: Mapping[str, int | str]) -> Address:
        chat, thread = chat_and_topic(self._table, routing)
        if chat not in self._configured:
            # What was owed to a chat that has since left the config goes to the default one.
            chat, thread = chat_and_topic(self._table, {})
        return Address(self._chats.current(chat), thread)

    async def ready(self, channel: Channel) -> None:
        await self._chats.ready(channel)

    async def send(self, outgoing: Outgoing) -> Receipt:
        address, lead = outgoing.address, outgoing.alerts[0]
        options = {"disable_notification": not outgoing.sound}
        reply_to = outgoing.reply_to.message_id if outgoing.reply_to else None
        sent = await self._write(
            outgoing, lambda text: self._chats.send(address, text | options, reply_to=reply_to)
        )
        if len(outgoing.alerts) == 1 and lead.kind in (Kind.ESCALATION, Kind.HANG):
            self._charts.want(address, lead.subject.id, sent.get("message_id"))
        return Receipt(address.channel, sent.get("message_id"))

    async def edit(self, receipt: Receipt, outgoing: Outgoing) -> bool:
        which = {"message_id": receipt.message_id} | (
            keyboard(outgoing.alerts[0]) if self._table.commands else {}
        )
        try:
            await self._write(
                outgoing, lambda text: self._chats.call(receipt.channel, "editMessageText", text | which)
            )
        except NotEdited as error:
            return error.unchanged
        return True

    def loops(self) -> Sequence[Callable[[], Awaitable[None]]]:
        charts = partial(self._charts.run, self._has_alerts_waiting)
        if not self._table.commands:
            return [charts]
        return [
            charts,
            Listener(self._table, self._context.config, self._chats, self._charts, self._context.store).run,
        ]

    def _has_alerts_waiting(self, chat: Channel) -> bool:
        pending = self._context.store.outbox.pending(self._table.title)
        # One that has failed may wait for a long time, and holds nothing back.
        waiting = (each.progress for each in pending if not each.progress.error)
        return any((each.recipient.channel or self.address(each.routing).channel) == chat for each in waiting)

    async def _write(
        self, outgoing: Outgoing, call: Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """Makes a call with a message as HTML. If Telegram turns that down, it makes it again with plain text."""
        buttons = keyboard(outgoing.alerts[0]) if self._table.commands else {}
        owners = mentions(outgoing.mentions, self._context.config.people, outgoing.address.channel)
        try:
            return await call(html_fields(outgoing.message, owners) | buttons)
        except ChatRefused as error:
            raise ChannelRefused(error.for_person if outgoing.to_owner else str(error)) from None
        except (Retryable, Misconfigured, NotEdited):
            raise
        except WatchdogError:
            return await call(plain_fields(outgoing.message) | buttons)
