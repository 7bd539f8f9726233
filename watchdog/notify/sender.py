"""Delivers the outbox. Each chat has a task of its own, so a broken or slow one holds up no other."""

import anyio
import structlog
from anyio.abc import TaskGroup

from watchdog import clock
from watchdog.config.load import Config
from watchdog.notify.markup import Text, as_html, as_plain
from watchdog.notify.pace import Pace
from watchdog.notify.telegram import BadText, Moved, NeedsAPerson, Passing, Telegram, TelegramError
from watchdog.notify.wording import word
from watchdog.store.ledger import Ledger, fact
from watchdog.store.outbox import Chat, Message, Outbox
from watchdog.text import span

log = structlog.get_logger()

# Waits double from the first figure to the second.
PASSING_WAITS = (1.0, 60.0)
HELD_WAITS = (15.0, 300.0)
# A message that is later than this says so, because its figures are of its own time.
LATE_SECONDS = 5 * 60


class Sender:
    def __init__(
        self, ledger: Ledger, outbox: Outbox, telegram: Telegram, pace: Pace, config: Config
    ) -> None:
        assert config.settings.telegram and config.settings.telegram.chat_id
        self._ledger = ledger
        self._outbox = outbox
        self._telegram = telegram
        self._default = config.settings.telegram.chat_id
        self._others = config.rules.chats
        self._pace = pace
        self._moves: dict[str, int] = {}
        self._serving: set[Chat] = set()
        self._set_aside: dict[int, float] = {}
        self._in_flight = 0
        self._stopping = False
        self.held: dict[Chat, str] = {}
        """Why a chat takes no messages until a person acts."""

    async def run(self) -> None:
        self._moves = await fact(self._ledger.database, "chat moves", {})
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

    def _dispatch(self, tasks: TaskGroup) -> None:
        for chat in {self._chat_of(message) for message in self._outbox.pending.values()} - self._serving:
            self._serving.add(chat)
            tasks.start_soon(self._serve, chat)

    def _chat_of(self, message: Message) -> Chat:
        """What was owed to a chat that has since left the config goes to the default one."""
        return message.chat if message.chat is not None and message.chat in self._others else self._default

    def _next(self, chat: Chat) -> Message | None:
        now = anyio.current_time()
        return next(
            (
                message
                for message in self._outbox.pending.values()
                if self._chat_of(message) == chat and self._set_aside.get(message.id, 0) <= now
            ),
            None,
        )

    async def _serve(self, chat: Chat) -> None:
        failures = 0
        try:
            while message := self._next(chat):
                try:
                    await self._deliver(message, chat)
                except (Passing, NeedsAPerson) as error:
                    self._report(message, chat, error, first=not failures)
                    first, longest = PASSING_WAITS if isinstance(error, Passing) else HELD_WAITS
                    wait = getattr(error, "retry_after", 0) or min(first * 2 ** min(failures, 10), longest)
                    failures += 1
                    if getattr(error, "retry_after", 0):
                        self._pace.pause(self._moves.get(str(chat), chat), wait)
                    await anyio.sleep(wait)
                except Exception as error:
                    # Nobody knows whose fault this is, so the message is kept and the others go ahead.
                    self._report(message, chat, error, first=message.error is None)
                    self._set_aside[message.id] = anyio.current_time() + HELD_WAITS[1]
                else:
                    if failures:
                        log.info("telegram is taking messages again", chat=chat)
                    failures = 0
                    self.held.pop(chat, None)
                    self._set_aside.pop(message.id, None)
        finally:
            self._serving.discard(chat)

    def _report(self, message: Message, chat: Chat, error: Exception, *, first: bool) -> None:
        known = isinstance(error, TelegramError)
        message.error = str(error) if known else f"sending crashed ({type(error).__name__})"
        self._outbox.save(message)
        if isinstance(error, NeedsAPerson):
            first, self.held[chat] = chat not in self.held, str(error)
        if first:
            say = log.info if isinstance(error, Passing) else log.error
            say("alerts are waiting", chat=chat, error=message.error, exc_info=None if known else error)

    async def _deliver(self, message: Message, chat: Chat) -> None:
        text = _dated(word(message.alert), clock.now().epoch - message.alert.time)
        try:
            await self._send(message, chat, as_html(text), html=True)
        except (Passing, NeedsAPerson):
            raise
        except TelegramError:
            try:
                await self._send(message, chat, as_plain(text)[:2000], html=False)
            except BadText as error:
                message.error = str(error)
                log.error("message dropped", workload=message.alert.workload.name, error=message.error)
                await self._outbox.settle([message], "dropped", clock.now().epoch)

    async def _send(self, message: Message, chat: Chat, text: str, *, html: bool) -> None:
        target = self._moves.get(str(chat), chat)
        await self._pace.take_turn(target)
        if self._stopping:
            await anyio.sleep_forever()
        self._in_flight += 1
        try:
            message.telegram_id = await self._telegram.send(target, text, html=html, loud=message.alert.loud)
            message.error = None
            await self._outbox.settle([message], "sent", clock.now().epoch)
        except Moved as error:
            log.warning("chat moved", chat=chat, detail=str(error))
            self._moves[str(chat)] = error.chat
            self._ledger.set_fact("chat moves", self._moves)
            raise Passing(str(error), retry_after=0.01) from None
        finally:
            self._in_flight -= 1


def _dated(text: Text, delay: float) -> Text:
    return (
        text
        if delay < LATE_SECONDS
        else [*text[:-1], [f"Delayed: this is as of {span(delay)} ago."], text[-1]]
    )
