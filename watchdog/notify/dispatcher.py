"""Drains one destination's part of the outbox. Each channel has its own task, so a broken one holds up no other."""

import contextlib
from collections.abc import Callable
from difflib import get_close_matches

import anyio
import structlog

from watchdog import clock
from watchdog.config.schema import AudienceTable, DestinationTable
from watchdog.errors import WatchdogError
from watchdog.model import Subject
from watchdog.model.delivery import Channel, Delivery, DeliveryStatus, Receipt
from watchdog.notify import batching, owners, threads
from watchdog.notify.composing import Composer
from watchdog.notify.destination import (
    Address,
    Destination,
    Grouping,
    Misconfigured,
    Retryable,
    Routed,
    Stateful,
    Undeliverable,
    grouping_of,
    is_of_channel,
    why,
)
from watchdog.notify.owners import UnreachableOwners
from watchdog.notify.recap import Recap
from watchdog.notify.renewal import Renewal
from watchdog.store.outbox import Outbox
from watchdog.transport.backoff import doubling

log = structlog.get_logger()

# Waits double from the first figure to the second.
RETRYABLE_WAITS = (1.0, 60.0)
MISCONFIGURED_WAITS = (15.0, 300.0)
# A sweep's alerts come one by one. They are taken to be all in after a lull of half a sweep, within these bounds.
_LULL = (0.25, 2.0)
_LULLS_AT_MOST = 5
# Where order counts, a message that fails for an unknown reason steps aside only after this many tries: 4 minutes.
TRIES_IN_ORDER = 10


class Dispatcher:
    """Sends each pending delivery at least once, and settles it only after the destination has taken it."""

    def __init__(
        self,
        table: DestinationTable,
        destination: Destination,
        outbox: Outbox,
        sample_every: float,
        is_silenced: Callable[[Subject], bool],
        unreachable: UnreachableOwners | None = None,
    ) -> None:
        self.name = table.title
        self._operators = table.operator_channels()
        self._router = destination if isinstance(destination, Routed) else None
        self._outbox = outbox
        self._lull = min(max(sample_every / 2, _LULL[0]), _LULL[1])
        self._longest_hold = 0.9 * sample_every  # The rest is for the sending.
        self._composer = Composer(table, destination, outbox, is_silenced)
        self._grouping = grouping_of(destination)
        self._in_order = self._grouping is Grouping.NONE
        self._renewal = (
            Renewal(self.name, destination, self._composer.active)
            if isinstance(destination, Stateful)
            else None
        )
        self._recap = (
            Recap(table, outbox, sample_every, self._address, is_silenced)
            if isinstance(table, AudienceTable)
            else None
        )
        self._unreachable = unreachable
        self._serving: set[Channel] = set()
        self._postponed: dict[tuple[int, Channel], float] = {}
        """When to try again each delivery that failed for an unknown reason."""
        self._cut_off: set[Channel] = set()
        """The channels whose latest try failed through a fault of the whole destination."""
        self._in_flight = 0
        self._stopping = False
        self.misconfigured: dict[Channel, str] = {}
        """Why a channel takes no messages until a person acts."""

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for loop in (self._renewal, self._recap):
                if loop:
                    tasks.start_soon(loop.run)
            while True:
                for channel in {self._address(each).channel for each in self._due()} - self._serving:
                    self._serving.add(channel)
                    tasks.start_soon(self._serve, channel)
                with anyio.move_on_after(MISCONFIGURED_WAITS[0] if self._outbox.pending(self.name) else None):
                    await self._outbox.arrival(self.name)

    async def finish(self, seconds: float) -> None:
        """Starts no more sends, and lets those under way end: cutting one off could repeat its message."""
        self._stopping = True
        with anyio.move_on_after(seconds):
            while self._in_flight:
                await anyio.sleep(0.02)

    def problem(self, overdue: float) -> str | None:
        """Says why alerts are stuck, if some from before `overdue` are. One owner's own trouble does not count."""
        late = (
            each.progress.error
            for each in self._outbox.pending(self.name)
            if each.alert.time < overdue
            and (not each.progress.recipient.owner or each.progress.recipient.channel in self._cut_off)
        )
        unrenewed = self._renewal.problem(overdue) if self._renewal else None
        return next(filter(None, (*self.misconfigured.values(), *late, unrenewed)), None)

    def _address(self, delivery: Delivery) -> Address:
        recipient = delivery.progress.recipient
        if recipient.owner or (recipient.channel and recipient.channel in self._operators):
            return Address(recipient.channel)
        if recipient.channel:
            # It has left the config, most likely because it was mistyped.
            closest = get_close_matches(str(recipient.channel), self._operators, 1, 0)
            return Address(closest[0] if closest else recipient.channel)
        return self._router.address(delivery.progress.routing) if self._router else Address(self.name)

    def _due(self, channel: Channel | None = None) -> list[Delivery]:
        pending = [] if self._stopping else self._outbox.pending(self.name, channel)
        now = anyio.current_time()
        if not (later := [each for each in pending if self._postponed.get(each.key, 0) > now]):
            return pending
        keys = {each.key for each in later}
        episodes = {each.alert.episode for each in later if self._in_order}
        return [each for each in pending if each.key not in keys and each.alert.episode not in episodes]

    def _waiting(self, channel: Channel) -> list[Delivery]:
        return [each for each in self._due(channel) if self._address(each).channel == channel]

    async def _serve(self, channel: Channel) -> None:
        failures = refusals = 0
        if self._in_order:  # What has stepped aside gets another try before anything newer.
            self._postponed = dict.fromkeys(self._postponed, 0)
        try:
            while self._waiting(channel) and (batch := await self._next(channel)):
                try:
                    await self._deliver(batch)
                except (Retryable, Misconfigured) as error:
                    self._report(batch, channel, error, first=not failures)
                    asked = error.retry_after if isinstance(error, Retryable) else 0
                    for each in [] if asked else self._waiting(channel):
                        each.progress.held_up = True
                    waits = RETRYABLE_WAITS if isinstance(error, Retryable) else MISCONFIGURED_WAITS
                    await anyio.sleep(asked or doubling(*waits, failures))
                    failures += 1
                except Exception as error:
                    self._report(batch, channel, error, first=batch[0].progress.error is None)
                    if self._in_order and refusals < TRIES_IN_ORDER and not self._postponed:
                        await anyio.sleep(doubling(*RETRYABLE_WAITS, refusals))
                        refusals += 1
                    else:
                        # Nobody knows whose fault this is, so the alerts are kept and the others go ahead.
                        again = anyio.current_time() + MISCONFIGURED_WAITS[1]
                        self._postponed |= {each.key: again for each in batch}
                else:
                    if failures:
                        log.info(f"{self.name} is taking messages again", channel=channel)
                    failures = refusals = 0
                    self.misconfigured.pop(channel, None)
                    self._cut_off.discard(channel)
            # A channel can change its id, and then what waited for it is another task's to send.
            self.misconfigured.pop(channel, None)
            self._outbox.wake(self.name)
        finally:
            self._serving.discard(channel)

    async def _next(self, channel: Channel) -> list[Delivery]:
        if self._router:
            await self._router.ready(channel)
        await self._gather(channel)
        if not self._in_order:
            await self._drop_backlog(channel)
        if not (waiting := self._waiting(channel)):
            return []
        address = self._address(batching.next_batch(waiting, self._grouping)[0])
        return batching.next_batch(
            [each for each in waiting if self._address(each) == address], self._grouping
        )

    async def _gather(self, channel: Channel) -> None:
        """Waits for the alerts that belong in the same message as those that are there."""
        if self._grouping is Grouping.SWEEPS:
            for oldest in self._waiting(channel)[:1]:
                with anyio.move_on_after(self._longest_hold - max(0, clock.now().epoch - oldest.alert.time)):
                    await self._outbox.sweep_of(oldest)
        elif self._grouping is Grouping.STORMS:
            for _ in range(_LULLS_AT_MOST):
                if (left := self._outbox.last_arrival + self._lull - anyio.current_time()) <= 0:
                    break
                await anyio.sleep(left)

    async def _drop_backlog(self, channel: Channel) -> None:
        now = clock.now().epoch
        if old := batching.outdated(self._waiting(channel), now):
            loud = {each.alert.episode for each in old if each.alert.loud}
            known = {each.alert.episode for each in old if each.may_be_known}
            for each in self._waiting(channel):
                each.may_be_known |= each.alert.episode in known
                if each.alert.episode in loud:
                    each.progress.replaces_loud = True
                    self._outbox.save(each)
            await self._settle(old, "superseded", now)
        # An end is still sent if the channel has heard of its start.
        if old := [
            e
            for e in batching.overtaken(self._waiting(channel), now)
            if not await self._has_heard_of(e, channel)
        ]:
            await self._settle(old, "superseded", now)

    async def _has_heard_of(self, delivery: Delivery, channel: Channel) -> bool:
        return bool(threads.of_episode(delivery, await self._composer.told(delivery, channel)))

    def _report(self, batch: list[Delivery], channel: Channel, error: Exception, *, first: bool) -> None:
        reason = why(error)
        for each in batch:
            each.progress.error = reason
            self._outbox.save(each)
        (self._cut_off.discard if is_of_channel(error) else self._cut_off.add)(channel)
        if isinstance(error, Misconfigured):
            first, self.misconfigured[channel] = channel not in self.misconfigured, reason
        if first:
            say = log.info if isinstance(error, Retryable) else log.error
            say(
                "alerts are waiting",
                destination=self.name,
                channel=channel,
                error=reason,
                exc_info=None if isinstance(error, WatchdogError) else error,
            )

    async def _deliver(self, batch: list[Delivery]) -> None:
        now = clock.now().epoch
        self._in_flight += 1
        for each in batch:
            each.may_be_known |= not each.alert.final  # A failure can be the loss of the reply alone.
        try:
            async with self._renewal.turn if self._renewal else contextlib.nullcontext():
                receipt = await self._composer.send(batch, self._address(batch[0]), now)
        except Undeliverable as error:
            for each in batch:
                each.progress.error = str(error)
                log.error("message dropped", workload=each.alert.subject.name, error=str(error))
            await self._settle(batch, "dropped", now)
        except Exception as error:
            if not owners.is_unreachable(batch[0], error, now):
                raise
            for each in batch:
                each.progress.error = why(error)
            if self._unreachable:
                self._unreachable.refused(batch[0], why(error), now)
            await self._settle(batch, "dropped", now)
        else:
            await self._settle_sent(batch, receipt, now)
        finally:
            self._in_flight -= 1

    async def _settle_sent(self, batch: list[Delivery], receipt: Receipt, now: float) -> None:
        for each in batch:
            each.progress.receipt, each.progress.error = receipt, None
            each.progress.sent_with = len(batch) - 1
        if self._unreachable:
            self._unreachable.reached(batch[0])
        await self._settle(batch, "sent", now)
        if self._recap:
            self._recap.note(batch)
        # One that was postponed must not follow what came after it.
        told = {(each.alert.episode, each.progress.recipient): each.alert_id for each in batch}
        if passed := [
            each
            for each in self._outbox.pending(self.name, self._address(batch[0]).channel)
            if each.alert_id < told.get((each.alert.episode, each.progress.recipient), 0)
        ]:
            await self._settle(passed, "superseded", now)

    async def _settle(self, deliveries: list[Delivery], status: DeliveryStatus, now: float) -> None:
        for each in deliveries:
            self._postponed.pop(each.key, None)
        await self._outbox.settle(deliveries, status, now)
