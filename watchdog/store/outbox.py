"""The alerts that were raised, and what became of each at each destination."""

import contextlib
import json
import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

import anyio

from watchdog.model import Alert
from watchdog.model.alert import EpisodeKey
from watchdog.model.delivery import Channel, Delivery, DeliveryStatus, Progress, Receipt, Recipient
from watchdog.store.episodes import Episodes
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.schema import StoreError
from watchdog.store.write_buffer import WriteBuffer

# Alerts are kept this long after they have been settled everywhere, as the record of what was said.
KEEP_SECONDS = 90 * 86400
# A destination that has left the config may come back. Its alerts wait for this long.
STRANDED_SECONDS = 7 * 86400
_SENT = """
    SELECT id, CAST(alert AS BLOB), CAST(progress AS BLOB) FROM alerts JOIN deliveries ON alert_id = id
    WHERE status = 'sent' AND destination IN (SELECT value FROM json_each(?)) AND {}
"""
_RENAME = "UPDATE OR REPLACE deliveries SET destination = ? WHERE destination = ?"
_OLD = """
    SELECT id FROM alerts WHERE raised < ? AND lineage NOT IN (SELECT value FROM json_each(?))
    EXCEPT SELECT alert_id FROM deliveries WHERE status = 'pending'
"""


class Outbox:
    """Stores each alert before it is sent, and holds the deliveries that are still to be made."""

    def __init__(
        self,
        writes: WriteBuffer,
        pending: Iterable[Delivery] = (),
        last_id: int = 0,
        episodes: Episodes | None = None,
    ) -> None:
        self._writes = writes
        self._last_id = last_id
        self._last_swept = last_id
        """The last alert of the latest sweep that has ended."""
        self._sweep_end = anyio.Event()
        self.episodes = episodes or Episodes()
        self._pending: dict[str, dict[tuple[int, Channel], Delivery]] = {}
        for each in pending:
            each.may_be_known = True  # The daemon may have ended while it was sending.
            self._pending.setdefault(each.destination, {})[each.key] = each
        self._latest: deque[Delivery] = deque(maxlen=200)
        self._new_names: Mapping[str, str] = {}
        self._stranded: Sequence[Delivery] = ()
        self._arrived: dict[str, anyio.Event] = {}
        self.last_arrival = -math.inf
        self.raised: Counter[str] = Counter()
        """The alerts since the daemon started, by kind."""

    def pending(self, destination: str | None = None, channel: Channel | None = None) -> list[Delivery]:
        """Returns what waits for one destination, oldest first, or for all. `channel` leaves out other owners'."""
        queues = self._pending.values() if destination is None else [self._pending.get(destination, {})]
        return [
            each
            for queue in queues
            for (_, its_channel), each in queue.items()
            if channel is None or channel == its_channel or not each.progress.recipient.owner
        ]

    def undelivered(self) -> int:
        """Returns how many alerts still wait for some destination."""
        return len({each.alert_id for each in self.pending()})

    def add(
        self,
        alert: Alert,
        routes: Mapping[str, dict[str, int | str]],
        recipients: Mapping[str, Sequence[Recipient]] | None = None,
    ) -> None:
        """Stages an alert, with its routing and recipients at each destination. It is pending after the next commit."""
        self._last_id += 1
        alert = self.episodes.follow(alert, self._last_id, routes)
        self.raised[str(alert.kind)] += 1
        self._save_alert(self._last_id, alert)
        for destination, routing in routes.items():
            for recipient in recipients[destination] if recipients else [Recipient()]:
                self.save(
                    delivery := Delivery(self._last_id, destination, alert, Progress(routing, recipient))
                )
                self._writes.after_commit(partial(self._release, delivery))

    def end_sweep(self, announced: Collection[EpisodeKey]) -> None:
        """Notes that a sweep has raised all its alerts, and which episodes the engine still has open."""
        self.episodes.keep_only(announced)
        if self._last_swept < self._last_id:
            self._writes.after_commit(partial(self._release_sweep, self._last_id))

    async def sweep_of(self, delivery: Delivery) -> None:
        """Returns once all that was raised in the same sweep is pending too."""
        while self._last_swept < delivery.alert_id:
            await self._sweep_end.wait()

    def save(self, delivery: Delivery) -> None:
        progress = delivery.progress
        values = progress.status, progress.receipt and progress.receipt.message_id, PROGRESS.dump(progress)
        key = delivery.alert_id, delivery.destination, str(progress.recipient.channel)
        self._writes.set_row("deliveries", key, *values)

    async def settle(self, deliveries: Sequence[Delivery], status: DeliveryStatus, now: float) -> None:
        for each in deliveries:
            self._settle(each, status, now)
        await self.commit()

    async def commit(self) -> None:
        await self._writes.commit()

    def rename(self, new_names: Mapping[str, str]) -> None:
        """Moves all that was or is to be sent to some destinations to their new names."""
        self._new_names = new_names
        for old, new in new_names.items():
            self._writes.stage(object(), _RENAME, new, old)
            for each in self._pending.pop(old, {}).values():
                self._release(each)
        for each in self._latest:
            each.destination = new_names.get(each.destination, each.destination)

    def strand(self, deliveries: Sequence[Delivery]) -> None:
        """Takes all the deliveries whose destinations have left the config. `prune` drops them in time."""
        self._stranded = deliveries
        for each in deliveries:
            each.progress.error = f"{each.destination} has left the config. Its alerts are kept for a week."
            self.save(each)

    async def delivered(self, destination: str, lineage: str) -> list[Delivery]:
        """Returns what a destination has been sent of one subject, oldest first."""
        found = await self._sent(destination, "lineage = ? ORDER BY id DESC LIMIT 200", lineage)
        return [each for each in found if each.alert.subject.lineage == lineage]

    async def sent_as(self, destination: str, receipt: Receipt) -> list[Delivery]:
        """Returns the deliveries that one message tells of, since it was last replaced."""
        found = await self._sent(destination, "message_id = ?", receipt.message_id)
        found = [each for each in found if each.progress.receipt == receipt]
        return found[-1 - found[-1].progress.sent_with :] if found else []

    async def muted(self, destination: str) -> list[Delivery]:
        """Returns what a destination was sent without sound in quiet hours, and has had no summary of."""
        found = await self._sent(destination, "json_valid(progress) AND json_extract(progress, ?)", "$.muted")
        return [each for each in found if each.progress.muted]

    async def arrival(self, destination: str) -> None:
        """Returns once `wake` has been called for a destination since this last returned."""
        await self._arrived.setdefault(destination, anyio.Event()).wait()
        del self._arrived[destination]

    def wake(self, destination: str) -> None:
        self._arrived.setdefault(destination, anyio.Event()).set()

    def save_again(self) -> None:
        """Stages all that is still held in memory, for a file that may have lost it."""
        for each in (*self._latest, *self.pending()):
            self._save_alert(each.alert_id, each.alert)
            self.save(each)
        for episode in self.episodes.open.values():
            for number, alert in episode.alerts.items():
                self._save_alert(number, alert)

    def prune(self, now: float) -> None:
        for each in self._stranded:
            if each.progress.status == "pending" and now - each.alert.time > STRANDED_SECONDS:
                self._settle(each, "dropped", now)
        still_open = json.dumps([key.lineage for key in self.episodes.open])
        for table, column in (("deliveries", "alert_id"), ("alerts", "id")):
            self._writes.stage(
                f"prune {table}",
                f"DELETE FROM {table} WHERE {column} IN ({_OLD})",
                now - KEEP_SECONDS,
                still_open,
            )

    def _settle(self, delivery: Delivery, status: DeliveryStatus, now: float) -> None:
        delivery.progress.status, delivery.progress.settled = status, now
        self._pending[delivery.destination].pop(delivery.key, None)
        if status == "sent":
            self._latest.append(delivery)
        self.save(delivery)

    def _save_alert(self, number: int, alert: Alert) -> None:
        self._writes.set_row("alerts", (number,), alert.subject.lineage, alert.time, ALERT.dump(alert))

    def _release_sweep(self, last_id: int) -> None:
        self._last_swept = last_id
        self._sweep_end.set()
        self._sweep_end = anyio.Event()

    def _release(self, delivery: Delivery) -> None:
        delivery.destination = self._new_names.get(delivery.destination, delivery.destination)
        self._pending.setdefault(delivery.destination, {})[delivery.key] = delivery
        self.last_arrival = anyio.current_time()
        self.wake(delivery.destination)

    async def _sent(self, destination: str, where: str, value: object) -> list[Delivery]:
        """Returns those rows, and the latest deliveries, which a full disk may not have.

        What cannot be read is left out: without it, a message loses only its thread.
        """
        found: list[Delivery] = []
        # A rename may not have been committed yet.
        names = [destination, *(old for old, new in self._new_names.items() if new == destination)]
        with contextlib.suppress(StoreError):
            for key, alert, progress in await self._writes.database.rows(
                _SENT.format(where), json.dumps(names), value
            ):
                with contextlib.suppress(ValueError):
                    found.append(Delivery(key, destination, ALERT.load(alert), PROGRESS.load(progress)))
        found += (each for each in self._latest if each.destination == destination)
        return sorted({each.key: each for each in found}.values(), key=lambda each: each.alert_id)
