"""One cause hides several workloads: a listing that fails, or a login node or bastion that is down.

It is reported once for all that is behind it, and again only if it gets worse.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from watchdog.model import EVERYTHING, Barrier, Listing, Moment, Outcome, Source, Subject
from watchdog.model.facts import BlindSpot
from watchdog.model.reasons import ListingErrors
from watchdog.policy.detection import ActiveCondition, Detection, Detections
from watchdog.policy.state import Tracked
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import DoesNotHold, Schedule

# With nothing behind it, a gateway is never tried, so it cannot be seen to recover. It is let go after this long.
_LONGEST_UNTRIED = 86400
# Any one workload behind a gateway can show it to be back, so a few are enough.
_MOST_REMEMBERED = 100
# The scope of a blind spot that a failed listing caused, which a good listing therefore ends.
_LISTING = EVERYTHING


def check(
    fleet: Collection[Tracked],
    sources: Mapping[str, Source],
    listings: Mapping[str, Listing],
    active: Mapping[str, ActiveCondition],
    base: Thresholds,
    now: Moment,
) -> Detections:
    """Finds the blind spots. `listings` has the latest of each source that has been tried under this config."""
    behind: dict[str, list[Tracked]] = defaultdict(list)
    for each in fleet:
        if (each.state.barrier or each.state.unlisted_since) and (source := sources.get(each.source)):
            behind[_hidden_by(each, source)].append(each)
    found: Detections = {key: _if_not_shown(each, fleet, listings, now) for key, each in active.items()}
    for key, hidden in behind.items():
        barrier = hidden[0].state.barrier
        if key and barrier and barrier.cause in ("gateway", "expired"):
            found[key] = _unreachable(key, barrier, hidden, sources[hidden[0].source], base)
    for key, listing in listings.items():
        if listing.errors:
            found[key] = _unlisted(sources[key], listing, behind[key], base)
    return found


def group_subject(key: str, source: Source, hidden: Sequence[Tracked], gateway: str | None = None) -> Subject:
    """Returns a source or one of its gateways as a subject, at the price of all that it hides."""
    return Subject(
        key,
        key,
        source.lane,
        source.name if gateway is None else gateway,
        source.lane_title if gateway is None else "",
        type="source" if gateway is None else "gateway",
        usd_per_hour=sum(each.judged.usd_per_hour or 0 for each in hidden) or None,
        price_is_estimate=any(each.judged.price_is_estimate for each in hidden),
    )


def _hidden_by(each: Tracked, source: Source) -> str:
    """Returns the id of the blind spot that a workload counts under, or "" for none."""
    barrier = each.state.barrier
    if barrier and barrier.cause in ("adopted", "shared", "managed"):
        return ""
    # A cluster's login node also carries its listing, and the two failures are one.
    if barrier and barrier.cause in ("gateway", "expired") and not source.has_login:
        return "" if each.thresholds.ignore else f"gateway:{barrier.name}"
    return source.key


def _if_not_shown(
    known: ActiveCondition, fleet: Collection[Tracked], listings: Mapping[str, Listing], now: Moment
) -> DoesNotHold | None:
    """Says whether it is over if nothing shows it now. A gateway is back only when something behind it answers."""
    if known.subject.type == "source" and known.subject.id not in listings:
        return None
    if known.scope == _LISTING or not known.timer.announced:
        return DoesNotHold(Outcome.CLEARED)
    for each in fleet:
        is_behind = each.listed.lineage in known.behind if known.behind else each.source in known.sources
        if is_behind and each.state.idle_gpus is not None:
            return DoesNotHold(Outcome.CLEARED)
    if known.timer.is_clearing:
        return DoesNotHold(Outcome.CLEARED)
    return DoesNotHold(Outcome.OUT_OF_USE) if now.epoch - known.last_seen.epoch > _LONGEST_UNTRIED else None


def _schedule(loud: bool, *delays: float | None) -> Schedule:
    """The first of the delays that is set applies, and 0 turns the alert off."""
    after = next(delay for delay in delays if delay is not None) or None
    return Schedule(after, after if loud else None)


def _unlisted(source: Source, listing: Listing, hidden: Sequence[Tracked], base: Thresholds) -> Detection:
    cause: Literal["listing", "partial", "gateway", "expired"]
    if listing.barrier:
        cause = "expired" if listing.barrier.cause == "expired" else "gateway"
    else:
        cause = "listing" if EVERYTHING in listing.errors else "partial"
    # A scope is a zone or everything. A lineage, which has a colon, is one row that could not be read.
    loud = cause != "expired" and any(":" not in scope for scope in listing.errors)
    return Detection(
        group_subject(source.key, source, hidden),
        BlindSpot(cause, ListingErrors(tuple(dict.fromkeys(listing.errors.values()))), len(hidden)),
        _schedule(loud, source.blind_after, base.blind_after),
        severity=int(cause != "partial"),
        sources=(source.key,),
        scope=_LISTING,
    )


def _unreachable(
    key: str, barrier: Barrier, hidden: Sequence[Tracked], source: Source, base: Thresholds
) -> Detection:
    first, expired = hidden[0], barrier.cause == "expired"
    loud = not expired and any(each.thresholds.may_ring for each in hidden)
    return Detection(
        group_subject(key, source, hidden, None if key == source.key else barrier.name),
        BlindSpot("expired" if expired else "gateway", first.state.reason, len(hidden)),
        _schedule(loud, first.listed.access.blind_after, source.blind_after, base.blind_after),
        severity=1,
        sources=tuple(sorted({each.source for each in hidden})),
        behind=() if key == source.key else tuple(each.listed.lineage for each in hidden[:_MOST_REMEMBERED]),
    )
