"""When a destination's quiet hours end, tells each of its channels what would have rung there."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import anyio

from watchdog import clock
from watchdog.config.schema import DestinationTable
from watchdog.frozen import replace
from watchdog.model import Alert, Subject, Tier
from watchdog.model.delivery import Delivery
from watchdog.model.facts import MissedAlert, QuietHoursEnded
from watchdog.model.subject import WATCHDOG
from watchdog.notify import batching
from watchdog.notify.destination import Address
from watchdog.notify.routing import log_alert
from watchdog.store.episodes import standing
from watchdog.store.outbox import Outbox
from watchdog.wording.alerts import word
from watchdog.wording.batches import hourly_cost, with_unique_names

# With their longest lines, this many still fit in one message of a chat.
MOST_LISTED = 12
_LONGEST_POLL = 60


class Recap:
    """The loop that does so for one destination. What it owes is marked on the stored deliveries."""

    def __init__(
        self,
        table: DestinationTable,
        outbox: Outbox,
        sample_every: float,
        address: Callable[[Delivery], Address],
        is_silenced: Callable[[Subject], bool],
    ) -> None:
        self._table = table
        self._outbox = outbox
        self._poll = min(sample_every, _LONGEST_POLL)
        self._address = address
        self._is_silenced = is_silenced
        self._owed = anyio.Event()

    def note(self, sent: Sequence[Delivery]) -> None:
        if any(each.progress.muted for each in sent):
            self._owed.set()

    async def run(self) -> None:
        while True:
            while batching.is_quiet(self._table, clock.now().epoch):
                await anyio.sleep(self._poll)
            self._owed = anyio.Event()
            if muted := await self._outbox.muted(self._table.title):
                await self._raise(muted)
            await self._owed.wait()

    async def _raise(self, muted: Sequence[Delivery]) -> None:
        by_address: dict[Address, list[Delivery]] = defaultdict(list)
        for each in muted:
            by_address[self._address(each)].append(each)
        # Channels that missed the same, as a mail's operators do, share one alert.
        alike: dict[tuple[int, ...], list[list[Delivery]]] = defaultdict(list)
        for missed in by_address.values():
            alike[tuple(each.alert_id for each in missed)].append(missed)
        recaps = [(await self._sum_up(channels[0]), channels) for channels in alike.values()]
        # From here on nothing waits, so the marks are cleared in the transaction that stores the recaps.
        name = self._table.title
        for alert, channels in recaps:
            recipients = [missed[0].progress.recipient for missed in channels]
            self._outbox.add(alert, {name: channels[0][0].progress.routing}, {name: recipients})
        for each in muted:
            each.progress.muted = False
            self._outbox.save(each)
        await self._outbox.commit()
        for alert, _ in recaps:
            log_alert(alert)

    async def _sum_up(self, missed: Sequence[Delivery]) -> Alert:
        """Returns an alert that rings if something still wants a look."""
        last = batching.costliest_first(list({each.alert.episode: each for each in missed}.values()))
        episodes = self._outbox.episodes.open
        once = [each.alert for each in last if each.alert.final]
        still_open = [
            standing(episodes[e.alert.episode].alerts.values()) for e in last if e.alert.episode in episodes
        ]
        ended = [each for each in last if not each.alert.final and each.alert.episode not in episodes]
        over = [await self._end_of(each) for each in ended[:MOST_LISTED]]
        listed = tuple(
            MissedAlert(
                word(alert).headline,
                alert.subject.owner,
                alert.time,
                "once" if place < len(once) else "open" if place < len(once) + len(still_open) else "over",
            )
            for place, alert in enumerate(with_unique_names([*once, *still_open, *over][:MOST_LISTED]))
        )
        facts = QuietHoursEnded(listed, len(last), len(still_open), sum(map(hourly_cost, still_open)))
        rings = any(not self._is_silenced(alert.subject) for alert in (*once, *still_open))
        lineage = f"{self._table.title}/{'/'.join(map(str, self._address(missed[0])))}"
        now = clock.now().epoch
        return Alert(
            now, replace(WATCHDOG, lineage=lineage), facts, Tier.LOUD if rings else Tier.QUIET, since=now
        )

    async def _end_of(self, delivery: Delivery) -> Alert:
        """Returns the last that is known of an episode that is over, which is mostly its resolution."""
        name, alert = self._table.title, delivery.alert
        told = (*await self._outbox.delivered(name, alert.subject.lineage), *self._outbox.pending(name))
        return next((each.alert for each in reversed(told) if each.alert.episode == alert.episode), alert)
