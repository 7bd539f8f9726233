"""Keeps Alertmanager's firing alerts the same as the open episodes."""

import json
from collections.abc import Sequence

import anyio
import structlog

from watchdog import clock
from watchdog.destinations.alertmanager import alerts
from watchdog.destinations.alertmanager.alerts import Posted
from watchdog.destinations.alertmanager.peer import Peer, peers_of
from watchdog.destinations.alertmanager.spec import AlertmanagerTable
from watchdog.destinations.spec import DestinationContext
from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Receipt
from watchdog.notify.destination import Outgoing, Retryable
from watchdog.notify.pace import Pace

log = structlog.get_logger()

# An open alert outlasts four missed renewals. An end is repeated for as long, for a peer that missed it.
FIRING_SECONDS = 5 * 60
# An alert that ends before its group is flushed notifies nobody, and group_interval is 5 minutes by default.
ONE_OFF_SECONDS = 15 * 60
GAP_SECONDS = 0.5


class Alertmanager:
    """A `Stateful` destination. Each post has all that is open, and what has lately ended or happened once."""

    def __init__(self, table: AlertmanagerTable, context: DestinationContext) -> None:
        self._name = table.title
        self._peers = peers_of(table)
        for peer in self._peers:
            context.stack.push_async_callback(peer.aclose)
        self._metadata = context.store.metadata
        self._pace = Pace(GAP_SECONDS)
        self._repeats: dict[str, tuple[float, Posted]] = context.kept.setdefault("repeats", {})
        """The ends and one-off alerts that are still posted, by their labels, each with until when."""
        self._failing: set[str] = set()

    async def send(self, outgoing: Outgoing) -> Receipt:
        await self._publish(outgoing.active, outgoing.alerts)
        return Receipt(outgoing.address.channel)

    async def refresh(self, active: Sequence[Alert]) -> None:
        await self._publish(active, ())

    async def _publish(self, active: Sequence[Alert], news: Sequence[Alert]) -> None:
        now = clock.now().epoch
        firing = {_identity(each): each for each in (alerts.firing(a, now, FIRING_SECONDS) for a in active)}
        self._note_ends(firing, news, now)
        for alert in news:
            if alert.final and alert.kind is not Kind.RESOLVED:
                posted = alerts.firing(alert, now, ONE_OFF_SECONDS)
                self._repeats[_identity(posted)] = now + ONE_OFF_SECONDS, posted
        for key in [key for key, (until, _) in self._repeats.items() if until < now or key in firing]:
            del self._repeats[key]
        if everything := [*firing.values(), *(posted for _, posted in self._repeats.values())]:
            await self._pace.take_turn()
            await self._tell_all(everything)

    def _note_ends(self, firing: dict[str, Posted], news: Sequence[Alert], now: float) -> None:
        """Resolves each set of labels that was firing and is not now. They are stored, to outlast a restart."""
        name = f"firing at {self._name}"
        before = self._metadata.get(name, dict[str, list[str]]())
        resolutions = {alert.episode.id: alert for alert in news if alert.kind is Kind.RESOLVED}
        for key in before.keys() - firing.keys():
            labels, (start, summary) = json.loads(key), before[key]
            posted = {"labels": labels, "startsAt": start, "annotations": {"summary": summary}}
            self._repeats[key] = (
                now + FIRING_SECONDS,
                alerts.ended(posted, now, resolutions.get(labels["episode_id"])),
            )
        if before.keys() != firing.keys():
            kept = {key: [each["startsAt"], each["annotations"]["summary"]] for key, each in firing.items()}
            self._metadata.set(name, kept)

    async def _tell_all(self, everything: Sequence[Posted]) -> None:
        """One peer is enough for a page to go out. The others are reported, and catch up with the next post."""
        errors: dict[str, WatchdogError] = {}
        failed: list[Peer] = []

        async def tell(peer: Peer) -> None:
            try:
                await peer.tell(everything)
            except WatchdogError as error:
                errors[peer.service] = error
                failed.append(peer)

        async with anyio.create_task_group() as tasks:
            for peer in self._peers:
                tasks.start_soon(tell, peer)
        if len(failed) == len(self._peers):
            raise min(errors.values(), key=lambda error: not isinstance(error, Retryable))
        for service in errors.keys() - self._failing:
            log.warning("a peer missed its alerts", destination=self._name, error=str(errors[service]))
        if errors or self._failing:
            text = " ".join([*map(str, errors.values()), "Its other peers have the alerts."])
            self._metadata.warn(self._name, text, clock.now().epoch if errors else 0)
        self._failing = set(errors)


def _identity(posted: Posted) -> str:
    return json.dumps(posted["labels"], sort_keys=True)
