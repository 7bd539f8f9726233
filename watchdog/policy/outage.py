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


@dataclass(frozen=True)
class Outage:
    subject: Workload
    cause: str
    since: float
    last: Moment
    seconds: float = 0.0
    told: bool = False
    loud: bool = False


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
    outage = replace(outage, subject=trouble.subject, cause=trouble.cause, last=now, seconds=seconds)
    # A quiet outage that turns into a loud one is said again.
    if not 0 < trouble.after <= seconds or (outage.told and (outage.loud or not trouble.loud)):
        return outage, []
    outage = replace(outage, told=True, loud=trouble.loud)
    alert = _alert(Kind.UNOBSERVABLE if trouble.cause in NOTICES else Kind.LANE_BLIND, outage, now)
    return outage, [replace(alert, loud=trouble.loud, detail=trouble.reason, cards=trouble.hidden)]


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
