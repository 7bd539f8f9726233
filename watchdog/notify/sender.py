"""Delivers the outbox. Each chat has a task of its own, so a broken or slow one holds up no other."""

from collections.abc import Callable

import anyio
import structlog
from anyio.abc import TaskGroup

from watchdog import clock
from watchdog.config.load import Config
from watchdog.model import Kind, Workload
from watchdog.notify import parcels
from watchdog.notify.chats import Chats, Place
from watchdog.notify.markup import as_html, as_plain
from watchdog.notify.telegram import NO_PREVIEW, BadText, NeedsAPerson, NotEdited, Passing, TelegramError
from watchdog.store.outbox import Chat, Message, Outbox

log = structlog.get_logger()

# Waits double from the first figure to the second.
PASSING_WAITS = (1.0, 60.0)
HELD_WAITS = (15.0, 300.0)
# A sweep's alerts come one by one. They are taken to be all in after a lull of half a sweep, within these bounds.
_LULL = (0.25, 2.0)
_LULLS_AT_MOST = 5


class Sender:
    def __init__(
        self,
        outbox: Outbox,
        chats: Chats,
        config: Config,
        on_sent: Callable[[Place, Message], None],
        is_silenced: Callable[[Workload], bool],
    ) -> None:
        assert config.settings.telegram and config.settings.telegram.chat_id
        self._outbox = outbox
        self._chats = chats
        self._table = config.settings.telegram
        self._default = Place(config.settings.telegram.chat_id, self._table.message_thread_id)
        self._known = {self._default.chat, *config.rules.chats}
        self._lull = min(max(config.settings.sample_every / 2, _LULL[0]), _LULL[1])
        self._on_sent = on_sent
        self._is_silenced = is_silenced
        self._serving: set[Chat] = set()
        self._set_aside: dict[int, float] = {}
        self._in_flight = 0
        self._stopping = False
        self.held: dict[Chat, str] = {}
        """Why a chat takes no messages until a person acts."""

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                self._dispatch(tasks)
                with anyio.move_on_after(HELD_WAITS[0] if self._outbox.pending else None):
                    await self._outbox.arrival()

    async def finish(self, seconds: float) -> None:
        """Starts no more sends, and lets those under way end: cutting one off could repeat its message."""
        self._stopping = True
        with anyio.move_on_after(seconds):
            while self._in_flight:
                await anyio.sleep(0.02)

    def is_busy(self, chat: Chat) -> bool:
        return chat in self._serving

    def _dispatch(self, tasks: TaskGroup) -> None:
        for chat in {
            self._place_of(message).chat for message in self._outbox.pending.values()
        } - self._serving:
            self._serving.add(chat)
            tasks.start_soon(self._serve, chat)

    def _place_of(self, message: Message) -> Place:
        if message.chat is None:
            return Place(self._default.chat, message.topic or self._default.topic)
        # What was owed to a chat that has since left the config goes to the default one.
        return Place(message.chat, message.topic) if message.chat in self._known else self._default

    def _waiting(self, chat: Chat) -> list[Message]:
        now = anyio.current_time()
        pending = self._outbox.pending.values()
        return [m for m in pending if self._place_of(m).chat == chat and self._set_aside.get(m.id, 0) <= now]

    async def _next(self, chat: Chat) -> list[Message]:
        await self._chats.ready(chat)
        for _ in range(_LULLS_AT_MOST):
            if (left := self._outbox.last_arrival + self._lull - anyio.current_time()) <= 0:
                break
            await anyio.sleep(left)
        await self._drop_backlog(chat)
        waiting = self._waiting(chat)
        if not waiting or self._stopping:
            return []
        place = self._place_of(parcels.next_parcel(waiting)[0])
        return parcels.next_parcel([message for message in waiting if self._place_of(message) == place])

    async def _drop_backlog(self, chat: Chat) -> None:
        now = clock.now().epoch
        if old := parcels.outdated(self._waiting(chat), now):
            loud = {parcels.episode_of(message.alert) for message in old if message.alert.loud}
            for message in self._waiting(chat):
                if parcels.episode_of(message.alert) in loud:
                    message.for_loud = True
                    self._outbox.save(message)
            await self._outbox.settle(old, "superseded", now)
        # An end is still sent if the chat has heard of its start.
        if old := [m for m in parcels.overtaken(self._waiting(chat), now) if not await self._thread(m, chat)]:
            await self._outbox.settle(old, "superseded", now)

    async def _thread(self, message: Message, chat: Chat) -> list[Message]:
        """What this chat has been told of a message's episode."""
        episode, target = parcels.episode_of(message.alert), self._chats.current(chat)
        earlier = await self._outbox.delivered(message.alert.workload.lineage)
        return [m for m in earlier if parcels.episode_of(m.alert) == episode and m.sent_to == target]

    async def _serve(self, chat: Chat) -> None:
        failures = 0
        try:
            while self._waiting(chat) and (parcel := await self._next(chat)):
                try:
                    await self._deliver(parcel)
                except (Passing, NeedsAPerson) as error:
                    self._report(parcel, chat, error, first=not failures)
                    first, longest = PASSING_WAITS if isinstance(error, Passing) else HELD_WAITS
                    told = getattr(error, "retry_after", 0)
                    for message in [] if told else self._waiting(chat):
                        message.held_up = True
                    await anyio.sleep(told or min(first * 2 ** min(failures, 10), longest))
                    failures += 1
                except Exception as error:
                    # Nobody knows whose fault this is, so the messages are kept and the others go ahead.
                    self._report(parcel, chat, error, first=parcel[0].error is None)
                    self._set_aside |= {
                        message.id: anyio.current_time() + HELD_WAITS[1] for message in parcel
                    }
                else:
                    if failures:
                        log.info("telegram is taking messages again", chat=chat)
                    failures = 0
                    self.held.pop(chat, None)
                    self._set_aside = {
                        key: at for key, at in self._set_aside.items() if key in self._outbox.pending
                    }
        finally:
            self._serving.discard(chat)

    def _report(self, parcel: list[Message], chat: Chat, error: Exception, *, first: bool) -> None:
        known = isinstance(error, TelegramError)
        for message in parcel:
            message.error = str(error) if known else f"sending crashed ({type(error).__name__})"
            self._outbox.save(message)
        if isinstance(error, NeedsAPerson):
            first, self.held[chat] = chat not in self.held, str(error)
        if first:
            say = log.info if isinstance(error, Passing) else log.error
            say("alerts are waiting", chat=chat, error=parcel[0].error, exc_info=None if known else error)

    async def _deliver(self, parcel: list[Message]) -> None:
        self._in_flight += 1
        try:
            try:
                await self._send(parcel, html=True)
            except (Passing, NeedsAPerson):
                raise
            except TelegramError:
                await self._send(parcel, html=False)
        except BadText as error:
            for message in parcel:
                message.error = str(error)
                log.error("message dropped", workload=message.alert.workload.name, error=message.error)
            await self._outbox.settle(parcel, "dropped", clock.now().epoch)
        finally:
            self._in_flight -= 1

    async def _send(self, parcel: list[Message], *, html: bool) -> None:
        lead, place, now = parcel[0], self._place_of(parcel[0]), clock.now().epoch
        text, chat = parcels.text_of(parcel, now), self._chats.current(place.chat)
        fields = NO_PREVIEW | (
            {"text": as_html(text), "parse_mode": "HTML"} if html else {"text": as_plain(text)[:2000]}
        )
        thread, sent = await self._thread(lead, place.chat), None
        if (
            lead.alert.kind is Kind.RESOLVED
            and len(parcel) == len(thread) == 1
            and _is_lone_advisory(thread[0])
        ):
            try:
                sent = await self._chats.call(
                    place.chat, "editMessageText", fields | {"message_id": thread[0].telegram_id}
                )
            except NotEdited as error:
                sent = {"message_id": thread[0].telegram_id} if error.unchanged else None
        if sent is None:
            # What was snoozed while it waited is still sent, so that none is lost, but without sound.
            audible = [message for message in parcel if not self._is_silenced(message.alert.workload)]
            fields["disable_notification"] = not (audible and parcels.rings(audible, self._table, now))
            fields |= parcels.keyboard(lead.alert) if self._table.commands else {}
            sent = await self._chats.send(place, fields, reply_to=thread[0].telegram_id if thread else None)
        for message in parcel:
            message.sent_to, message.telegram_id, message.error = chat, sent.get("message_id"), None
            message.sent_with = len(parcel) - 1
        await self._outbox.settle(parcel, "sent", now)
        # One that was set aside must not follow what came after it.
        told = {parcels.episode_of(message.alert): message.id for message in parcel}
        pending = self._outbox.pending.values()
        if passed := [m for m in pending if m.id < told.get(parcels.episode_of(m.alert), 0)]:
            await self._outbox.settle(passed, "superseded", now)
        if len(parcel) == 1:
            self._on_sent(place, lead)


def _is_lone_advisory(message: Message) -> bool:
    return (
        message.alert.kind in (Kind.ADVISORY, Kind.WIDTH) and not message.alert.loud and not message.sent_with
    )
