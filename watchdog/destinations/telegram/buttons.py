"""Answers a press of a button under an alert."""

import contextlib

import structlog

from watchdog import clock
from watchdog.config.people import People
from watchdog.destinations.telegram.chats import Chats
from watchdog.destinations.telegram.commands import Commands
from watchdog.destinations.telegram.markup import BUTTONS, html_fields, keyboard, mentions
from watchdog.destinations.telegram.permissions import Permissions
from watchdog.destinations.telegram.updates import Press
from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Channel, Delivery, Receipt
from watchdog.notify import batching
from watchdog.store.schema import StoreError
from watchdog.store.scope import Scope, present_owners
from watchdog.store.snoozes import ON_IT_SECONDS
from watchdog.store.store import Store
from watchdog.text import when

log = structlog.get_logger()


async def shown_in(
    store: Store, destination: str, channels: list[Channel], message_id: int | str | None
) -> list[Delivery]:
    """Returns the alerts that one of the bot's messages shows now. `channels` are the names of its one chat."""
    sent = [
        each
        for name in channels
        for each in await store.outbox.sent_as(destination, Receipt(name, message_id))
    ]
    # A message that was edited has told of earlier ones too.
    latest = max((each.progress.settled or 0 for each in sent), default=0)
    return list({each.alert_id: each for each in sent if (each.progress.settled or 0) == latest}.values())


class Buttons:
    """Silences what a message tells of, as far as whoever pressed may, and notes that in the message."""

    def __init__(
        self,
        name: str,
        chats: Chats,
        store: Store,
        permissions: Permissions,
        commands: Commands,
        people: People,
    ) -> None:
        """`name` is the destination's, under which the outbox has its messages."""
        self._name = name
        self._chats = chats
        self._store = store
        self._permissions = permissions
        self._commands = commands
        self._people = people

    async def take(self, press: Press) -> None:
        message, who = press.message, press.sender.called
        if not message or not (scope := self._permissions.scope(message.chat, press.sender)):
            log.info("ignored a stranger", chat=message and message.chat.id, user=press.sender.id)
            how = when(self._people, " Send it /start to see how to change that.")
            await self._acknowledge(press, f"This bot does not take answers from you.{how}")
            return
        chat = message.chat.id
        batch = await shown_in(
            self._store, self._name, [chat, *self._permissions.names_of(chat)], message.message_id
        )
        live = [each for each in batch if not await self._is_over(each.alert)]
        if not live or press.data not in BUTTONS:
            await self._acknowledge(press, "That alert is over.")
            return
        try:
            if not (theirs := await self._within(scope, live)):
                await self._acknowledge(press, "That is not yours. Its owner or an admin can answer it.")
                return
            said = await self._silence(press.data, [each.alert for each in theirs], len(live), who)
        except StoreError as error:
            await self._acknowledge(press, f"Not saved: {error}")
            return
        log.info("answered", workload=theirs[0].alert.subject.name, button=BUTTONS[press.data], by=who)
        await self._acknowledge(press, said)
        await self._note(batch, said)
        for copy in await self._other_copies(batch[0]) if len(batch) == 1 else ():
            await self._note([copy], said)

    async def _within(self, scope: Scope, batch: list[Delivery]) -> list[Delivery]:
        if scope.owners is None:
            return batch
        owners = await self._commands.look(present_owners, Scope())
        subjects = ((each, each.alert.subject) for each in batch)
        return [each for each, its in subjects if scope.has_owner(owners.get(its.lineage) or its.owner)]

    async def _is_over(self, alert: Alert) -> bool:
        outbox = self._store.outbox
        later = [*await outbox.delivered(self._name, alert.subject.lineage), *outbox.pending(self._name)]
        return any(each.alert.kind is Kind.RESOLVED and each.alert.episode == alert.episode for each in later)

    async def _silence(self, button: str, alerts: list[Alert], among: int, who: str) -> str:
        now, some = clock.now().epoch, when(len(alerts) < among, f"their {len(alerts)} of {among}")
        if button == "on-it":
            await self._store.snoozes.on_it([alert.episode for alert in alerts], who, now)
            until = self._commands.until(now + ON_IT_SECONDS)
            return f"👀 {who} is on {some or 'it'}: no reminders until {until}."
        seconds = int(button.partition(":")[2]) * 3600
        await self._store.snoozes.snooze([alert.subject.lineage for alert in alerts], seconds, who, now)
        what = some or ("it" if among == 1 else f"all {among}")
        return f"🔕 {who} snoozed {what} until {self._commands.until(now + seconds)}."

    async def _other_copies(self, delivery: Delivery) -> list[Delivery]:
        """Returns the owner's copy of the operators' message, or the reverse, so that each sees who has answered."""
        return [
            each
            for each in await self._store.outbox.delivered(self._name, delivery.alert.subject.lineage)
            if each.alert_id == delivery.alert_id and each.key != delivery.key and not each.progress.sent_with
        ]

    async def _note(self, batch: list[Delivery], said: str) -> None:
        lead = (batch := batching.costliest_first(batch))[0]
        lead.progress.notes = (*lead.progress.notes[-2:], said)
        self._store.outbox.save(lead)
        if receipt := lead.progress.receipt:
            message = batching.message_for(batch, lead.progress.settled or clock.now().epoch)
            owners = mentions([each.alert.subject.owner for each in batch], self._people, receipt.channel)
            fields = html_fields(message, owners) | keyboard(lead.alert) | {"message_id": receipt.message_id}
            await self._chats.call(receipt.channel, "editMessageText", fields)

    async def _acknowledge(self, press: Press, text: str) -> None:
        """Stops a button's spinner. This fails for a press that has waited, which still counts."""
        with contextlib.suppress(WatchdogError):
            await self._chats.api.call(
                "answerCallbackQuery", {"callback_query_id": press.id, "text": text[:190]}
            )
