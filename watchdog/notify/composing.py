"""Turns a batch of deliveries into one message, and hands it to the destination as a new one or as an edit."""

from collections.abc import Callable, Sequence

from watchdog.config.filters import takes
from watchdog.config.schema import DestinationTable
from watchdog.model import Alert, Kind, Subject
from watchdog.model.delivery import Channel, Delivery, Receipt
from watchdog.notify import batching, threads
from watchdog.notify.destination import Address, Destination, Editable, Grouping, Outgoing, grouping_of
from watchdog.store.episodes import standing
from watchdog.store.outbox import Outbox
from watchdog.wording.batches import recurrence, word_sweep


class Composer:
    """Makes the messages of one destination."""

    def __init__(
        self,
        table: DestinationTable,
        destination: Destination,
        outbox: Outbox,
        is_silenced: Callable[[Subject], bool],
    ) -> None:
        self._table = table
        self._destination = destination
        self._grouping = grouping_of(destination)
        self._outbox = outbox
        self._is_silenced = is_silenced

    async def send(self, batch: Sequence[Delivery], address: Address, now: float) -> Receipt:
        lead, alerts, destination = batch[0], [each.alert for each in batch], self._destination
        has_threads = self._grouping in (Grouping.STORMS, Grouping.SWEEPS)
        told = await self.told(lead, address.channel) if has_threads else []
        edits = len(batch) == 1 and isinstance(destination, Editable)
        replaced = threads.to_replace(lead, told, now) if edits else []
        if (times := len({each.alert.episode for each in (*replaced, lead)})) > 1:
            lead.progress.notes = (recurrence(times, lead.alert.time - replaced[0].alert.since),)
        starts = threads.of_episode(lead, told)[:1]
        for each in batch[1:] if self._grouping is Grouping.SWEEPS else ():
            starts += threads.of_episode(each, await self.told(each, address.channel))[:1]
        # What was snoozed while it waited is still sent, so that none is lost, but without sound.
        awake = [alert for alert in alerts if not self._is_silenced(alert.subject)]
        sound = batching.rings(awake, self._table, now)
        for each in batch:
            would_ring = each.alert.loud and not self._is_silenced(each.alert.subject)
            each.progress.muted = would_ring and not sound and each.alert.kind is not Kind.DIGEST
        outgoing = Outgoing(
            address,
            word_sweep(alerts, now)
            if self._grouping is Grouping.SWEEPS
            else batching.message_for(batch, now),
            alerts,
            sound=sound,
            reply_to=starts[0].progress.receipt if starts else None,
            to_owner=all(each.progress.recipient.owner for each in batch),
            muted=not batching.may_disturb(awake, self._table, now),
            threads=list(dict.fromkeys(each.progress.receipt for each in starts if each.progress.receipt)),
            active=self.active() if self._grouping is Grouping.STATE else (),
        )
        earlier = replaced[0].progress.receipt if replaced else None
        if earlier and isinstance(destination, Editable) and await destination.edit(earlier, outgoing):
            return earlier
        return await destination.send(outgoing)

    async def told(self, delivery: Delivery, channel: Channel) -> list[Delivery]:
        """Returns what a channel has been sent of a delivery's subject, oldest first."""
        sent = await self._outbox.delivered(self._table.title, delivery.alert.subject.lineage)
        return [each for each in sent if each.progress.receipt and each.progress.receipt.channel == channel]

    def active(self) -> list[Alert]:
        """Returns, of each open episode, the `standing` alert among those that pass the destination's filters."""
        passing = (
            [alert for alert in episode.alerts.values() if takes(self._table, alert)]
            for episode in self._outbox.episodes.open.values()
        )
        return [standing(alerts) for alerts in passing if alerts]
