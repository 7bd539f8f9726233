"""Gathers what hides several workloads at once, so that each cause is reported once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from pydantic import TypeAdapter

from watchdog.daemon import view
from watchdog.daemon.fleet import Fleet, Tracked
from watchdog.daemon.sources import Source
from watchdog.model import EVERYTHING, Alert, Moment, Snapshot, Workload
from watchdog.policy import outage
from watchdog.policy.limits import Limits
from watchdog.policy.outage import NOTICES, Outage, Trouble
from watchdog.store.ledger import Ledger, fact

_OUTAGES = TypeAdapter(dict[str, Outage])
_GATEWAY = "gateway:"
# The failed listing has its own alert, and going without samples was the user's choice.
_NO_ALERT = ("listing", "unsampled")


class BlindSpots:
    def __init__(self, ledger: Ledger, fleet: Fleet, on_alert: Callable[[Alert], None]) -> None:
        self._ledger = ledger
        self._fleet = fleet
        self._on_alert = on_alert
        self._outages: dict[str, Outage] = {}

    async def load(self) -> None:
        self._outages = _OUTAGES.validate_python(await fact(self._ledger.database, "outages", {}))

    def review(
        self,
        sources: Mapping[str, Source],
        listings: Mapping[str, Snapshot],
        base: Limits,
        now: Moment,
        interval: float,
    ) -> None:
        """`listings` has the latest of each source that has been tried since the config was loaded."""
        troubles = dict(self._troubles(sources, listings, base))
        before, self._outages = self._outages, {}
        for key in before.keys() | troubles.keys():
            source = key.partition("/")[0] if key not in sources else key
            known: Outage | None = before.get(key)
            alerts: list[Alert] = []
            if known and not key.startswith(_GATEWAY) and source not in sources:
                alerts, known = outage.abandon(known, now), None
            elif key in troubles or (known and self._is_settled(key, known, source in listings, now)):
                known, alerts = outage.follow(known, troubles.get(key), now, interval)
            for alert in alerts:
                self._on_alert(alert)
            if known:
                self._outages[key] = known
        if self._outages != before:
            self._ledger.set_fact("outages", _OUTAGES.dump_python(self._outages, mode="json"))

    def _is_settled(self, key: str, known: Outage, listed: bool, now: Moment) -> bool:
        """A gateway is not mended just because the workloads behind it have ended."""
        if not listed and not key.startswith(_GATEWAY):
            return False
        if known.unlisted or not known.told or known.cause in NOTICES or now.epoch - known.last.epoch > 86400:
            return True
        return any(
            each.state.idle_gpus is not None
            and (each.source == key if listed else each.listed.lane == known.subject.lane)
            for each in self._fleet.tracked.values()
        )

    def _troubles(
        self, sources: Mapping[str, Source], listings: Mapping[str, Snapshot], base: Limits
    ) -> Iterator[tuple[str, Trouble]]:
        hidden: dict[str, list[Tracked]] = defaultdict(list)
        for each in self._fleet.tracked.values():
            barrier, source = each.state.barrier, sources.get(each.source)
            if source is None:
                continue
            if barrier and barrier.kind in NOTICES:
                if not each.limits.ignore:
                    hidden[f"{source.key}/{barrier.kind}"].append(each)
            # A cluster's login node also carries its listing, and the two failures are one.
            elif barrier and barrier.kind not in _NO_ALERT and not source.login:
                if not each.limits.ignore:
                    hidden[_GATEWAY + barrier.name].append(each)
            elif barrier or each.listed.unlisted_since:
                hidden[source.key].append(each)
        failed = {key: listing for key, listing in listings.items() if listing.unseen}
        for key, listing in failed.items():
            source, whole = sources[key], EVERYTHING in listing.unseen
            cause = listing.barrier.kind if listing.barrier else "listing" if whole else "partial"
            # A scope is a zone or everything. A lineage, which has a colon, is one row that could not be read.
            loud = cause != "expired" and any(":" not in scope for scope in listing.unseen)
            subject = _subject(key, source.lane, source.name, hidden[key])
            reason = view.of_lane(source.lane, source.name, listing)["error"]
            yield (
                key,
                Trouble(subject, cause, reason, len(hidden[key]), source.blind_after(None, base), loud, True),
            )
        for key, group in hidden.items():
            if (
                group
                and key not in failed
                and (barrier := group[0].state.barrier)
                and barrier.kind not in _NO_ALERT
            ):
                first, source = group[0], sources[group[0].source]
                subject = _subject(
                    key, source.lane, barrier.name if key.startswith(_GATEWAY) else source.name, group
                )
                notice = barrier.kind in NOTICES
                after = first.limits.unobservable_after if notice else source.blind_after(first.listed, base)
                loud = barrier.kind == "gateway" and any(each.limits.may_ring for each in group)
                yield key, Trouble(subject, barrier.kind, first.state.reason, len(group), after, loud)


def _subject(key: str, lane: str, name: str, hidden: list[Tracked]) -> Workload:
    price = sum(each.workload.usd_per_hour or 0 for each in hidden)
    estimate = any(each.workload.price_is_estimate for each in hidden)
    return Workload(
        key, key, lane, name, usd_per_hour=price or None, price_is_estimate=estimate, collective=True
    )
