"""The alerts that were raised, and what became of each at each destination."""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import anyio

from watchdog.model import Alert
from watchdog.model.delivery import Channel, Delivery, DeliveryStatus, Progress, Receipt, Recipient
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.schema import StoreError
from watchdog.store.write_buffer import WriteBuffer

# Alerts are kept this long after they have been settled everywhere, as the record of what was said.
KEEP_SECONDS = 90 * 86400
_SENT = """
    SELECT id, CAST(alert AS BLOB), CAST(progress AS BLOB) FROM alerts JOIN deliveries ON alert_id = id
    WHERE status = 'sent' AND destination = ? AND {}
"""
_OLD = (
    "SELECT id FROM alerts WHERE raised < ? EXCEPT SELECT alert_id FROM deliveries WHERE status = 'pending'"
)


class Outbox:
    """Stores each alert before it is sent, and holds the deliveries that are still to be made."""

    def __init__(self, writes: WriteBuffer, pending: Iterable[Delivery] = (), last_id: int = 0) -> None:
        self._writes = writes
        self._last_id = last_id
        self._pending: dict[str, dict[tuple[int, Channel], Delivery]] = {}
        for each in pending:
            self._pending.setdefault(each.destination, {})[each.key] = each
        self._latest: deque[Delivery] = deque(maxlen=200)
        self._arrived: dict[str, anyio.Event] = {}
        self.last_arrival = -math.inf
        self.raised: Counter[str] = Counter()
        """The alerts since the daemon started, by kind."""

    def pending(self, destination: str | None = None) -> list[Delivery]:
        """Returns the deliveries that wait for one destination, oldest first, or those for all."""
        queues = self._pending.values() if destination is None else [self._pending.get(destination, {})]
        return [each for queue in queues for each in queue.values()]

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
        self.raised[str(alert.kind)] += 1
        self._writes.set_row("alerts", (self._last_id,), alert.subject.lineage, alert.time, ALERT.dump(alert))
        for destination, routing in routes.items():
            for recipient in recipients[destination] if recipients else [Recipient()]:
                self.save(
                    delivery := Delivery(self._last_id, destination, alert, Progress(routing, recipient))
                )
                self._writes.after_commit(partial(self._release, delivery))

    def save(self, delivery: Delivery) -> None:
        progress = delivery.progress
        values = progress.status, progress.receipt and progress.receipt.message_id, PROGRESS.dump(progress)
        key = delivery.alert_id, delivery.destination, str(progress.recipient.channel)
        self._writes.set_row("deliveries", key, *values)

    async def settle(self, deliveries: Sequence[Delivery], status: DeliveryStatus, now: float) -> None:
        for each in deliveries:
            each.progress.status, each.progress.settled = status, now
            self._pending[each.destination].pop(each.key, None)
            if status == "sent":
                self._latest.append(each)
            self.save(each)
        await self._writes.commit()

    async def delivered(self, destination: str, lineage: str) -> list[Delivery]:
        """Returns what a destination has been sent of one subject, oldest first."""
        found = await self._sent(destination, "lineage = ? ORDER BY id DESC LIMIT 200", lineage)
        return [each for each in found if each.alert.subject.lineage == lineage]

    async def sent_as(self, destination: str, receipt: Receipt) -> list[Delivery]:
        """Returns the deliveries that went out as one message."""
        found = await self._sent(destination, "message_id = ?", receipt.message_id)
        return [each for each in found if each.progress.receipt == receipt]

    async def arrival(self, destination: str) -> None:
        """Returns once `wake` has been called for a destination since this last returned."""
        await self._arrived.setdefault(destination, anyio.Event()).wait()
        del self._arrived[destination]

    def wake(self, destination: str) -> None:
        self._arrived.setdefault(destination, anyio.Event()).set()

    def save_again(self) -> None:
        """Stages all that is still held in memory, for a file that may have lost it."""
        for each in (*self._latest, *self.pending()):
            alert = each.alert
            self._writes.set_row(
                "alerts", (each.alert_id,), alert.subject.lineage, alert.time, ALERT.dump(alert)
            )
            self.save(each)

    def prune(self, now: float) -> None:
        for table, column in (("deliveries", "alert_id"), ("alerts", "id")):
            self._writes.stage(
                f"prune {table}", f"DELETE FROM {table} WHERE {column} IN ({_OLD})", now - KEEP_SECONDS
            )

    def _release(self, delivery: Delivery) -> None:
        self._pending.setdefault(delivery.destination, {})[delivery.key] = delivery
        self.last_arrival = anyio.current_time()
        self.wake(delivery.destination)

    async def _sent(self, destination: str, where: str, value: object) -> list[Delivery]:
        """Returns those rows, and the latest deliveries, which a full disk may not have.

        What cannot be read is left out: without it, a message loses only its thread.
        """
        found: list[Delivery] = []
        with contextlib.suppress(StoreError):
            for key, alert, progress in await self._writes.database.rows(
                _SENT.format(where), destination, value
            ):
                with contextlib.suppress(ValueError):
                    found.append(Delivery(key, destination, ALERT.load(alert), PROGRESS.load(progress)))
        found += (each for each in self._latest if each.destination == destination)
        return sorted({each.key: each for each in found}.values(), key=lambda each: each.alert_id)
