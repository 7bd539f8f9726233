"""Blind spots that are larger than one workload: a lane, a gateway, or a kind of job on a cluster."""

from dataclasses import dataclass

from watchdog.frozen import replace
from watchdog.model import Alert, Kind, Moment, Workload
from watchdog.policy.turn import gap

# Jobs that cannot be read come and go all day. Their cluster is noted once, until it has had none for this long.
NOTICE_SECONDS = 30 * 86400
NOTICES = ("adopted", "shared")


@dataclass(frozen=True)
class Trouble:
    """One blind spot, as it is now."""

    subject: Workload
    """Its name, and the price of all that it hides."""
    cause: str
    """A barrier's kind."""
    reason: str
    hidden: int
    after: float
    loud: bool
    unlisted: bool = False


@dataclass(frozen=True)
class Outage:
    subject: Workload
    cause: str
    since: float
    last: Moment
    seconds: float = 0.0
    told: bool = False
    loud: bool = False
    partial: bool = False
    """These two are as it was told."""
    unlisted: bool = False
    """The listing itself was failing."""


def follow(
    outage: Outage | None, trouble: Trouble | None, now: Moment, interval: float
) -> tuple[Outage | None, list[Alert]]:
    if trouble is None:
        if outage is None or not outage.told:
            return None, []
        if outage.cause in NOTICES:
            return (outage if now.epoch - outage.last.epoch < NOTICE_SECONDS else None), []
        return None, [_alert(Kind.RESOLVED, outage, now)]
    outage = outage or Outage(trouble.subject, trouble.cause, now.epoch, now)
    seconds = outage.seconds + gap(outage.last, now, interval).observed
    # One that gets worse is said again: from quiet to loud, or from a part to the whole.
    worse = (trouble.loud and not outage.loud) or (outage.partial and trouble.cause != "partial")
    outage = replace(
        outage,
        subject=trouble.subject,
        cause=trouble.cause,
        unlisted=trouble.unlisted,
        last=now,
        seconds=seconds,
    )
    if not 0 < trouble.after <= seconds or (outage.told and not worse):
        return outage, []
    outage = replace(outage, told=True, loud=trouble.loud, partial=trouble.cause == "partial")
    alert = _alert(Kind.UNOBSERVABLE if trouble.cause in NOTICES else Kind.LANE_BLIND, outage, now)
    return outage, [replace(alert, loud=trouble.loud, detail=trouble.reason, cards=trouble.hidden)]


def abandon(outage: Outage, now: Moment) -> list[Alert]:
    """The last word on one whose lane has left the config."""
    if not outage.told or outage.cause in NOTICES:
        return []
    return [_alert(Kind.RESOLVED, replace(outage, cause="off"), now)]


def _alert(kind: Kind, outage: Outage, now: Moment) -> Alert:
    return Alert(
        kind,
        False,
        now.epoch,
        outage.subject,
        outage.seconds,
        cause=outage.cause,
        topic="outage",
        since=outage.since,
    )
