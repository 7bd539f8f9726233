"""The phrases that messages and tables share."""

from collections.abc import Sequence

from watchdog.model import Alert, Condition, Subject
from watchdog.text import dollars, gpus, span, when
from watchdog.wording.message import Line, Link, Message, Strong, dotted, one_each

NOTHING_STOPPED = "Nothing was stopped."
_BILLING = {
    "until-terminated": "It bills even when it is shut down. Only terminating it in the console ends the cost.",
    "reserved": "It runs in a reservation, which bills even when it is stopped.",
    "prepaid": "Its time is paid for, so ending it early saves nothing.",
}


def held(subject: Subject) -> str:
    return gpus(subject.gpu_count, subject.gpu_type)


def total(alert: Alert) -> str | None:
    """Returns what an episode has cost: in dollars, else in GPU-hours once those amount to something."""
    if alert.wasted_usd:
        return f"about {dollars(alert.wasted_usd)}" if alert.wasted_usd >= 0.01 else "under a cent"
    hours = alert.gpu_hours or (alert.subject.gpu_count or 0) * alert.seconds / 3600
    return f"{hours:,.{hours < 10:d}f} GPU-hours" if hours >= 0.1 else None


def running_cost(subject: Subject, now: float, share: float = 1) -> str:
    """Says what a subject costs if nobody acts. `share` is the part of it that is meant."""
    left = (subject.deadline or now) - now
    if not subject.usd_per_hour:
        return f"Its time limit is in {span(left)}" if left > 0 else ""
    rate = subject.usd_per_hour * share
    price = f"${rate:,.2f}/h" + (" (estimate)" if subject.price_is_estimate else "")
    if subject.billing == "prepaid":
        return f"{price}, paid in advance" + when(left > 0, f"; its time ends in {span(left)}")
    if left > 0:
        return f"{price}; about {dollars(rate * left / 3600)} more before its time limit in {span(left)}"
    return f"{price}; about {dollars(rate * 24)} for each further day"


def billing(subject: Subject) -> str:
    """Says so where stopping a subject would not end its cost."""
    return _BILLING.get(subject.billing, "")


def whereabouts(subject: Subject, link: Link | None = None) -> Line:
    return dotted(
        subject.place, subject.owner, Link("Open in console", subject.link) if subject.link else None, link
    )


def icon(alert: Alert, quiet: str) -> str:
    return "🚨" if alert.loud else quiet


def title(alert: Alert, what: str, *, with_total: bool = True) -> Line:
    so_far = total(alert) if with_total else None
    return [Strong(alert.subject.name), f": {what}", when(so_far, f", {so_far} so far")]


def bullets(items: Sequence[str], total: int) -> list[str]:
    """Lists the first few of `total` things, and counts the rest."""
    return [f"• {item}" for item in items] + [f"… and {total - len(items)} more"] * (total > len(items))


def listed_finding(alert: Alert, what: str, lines: Sequence[str], advice: str = "") -> Message:
    """Lays out a condition that was found in a listing. Those that bill meanwhile say how much."""
    bills = alert.condition in (Condition.LINGERING, Condition.LEAK)
    cost = when(bills, running_cost(alert.subject, alert.time))
    return Message(
        icon(alert, "⚠️"),
        title(alert, what, with_total=bills and bool(alert.wasted_usd)),
        [*one_each((cost, when(bills, billing(alert.subject)), *lines, advice)), whereabouts(alert.subject)],
    )
