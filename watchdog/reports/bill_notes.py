"""The sentences that go with a report's figures, in the terminal and on the page."""

from collections.abc import Iterator

from watchdog.model.facts import BillSummary, Waste
from watchdog.reports.bill import Before
from watchdog.reports.follow_up import FollowUp
from watchdog.reports.period import Period, local
from watchdog.store.outbox import KEEP_SECONDS
from watchdog.text import count, dollars, span, when
from watchdog.wording.bill import hours, trend, waste

NO_CAUSE = "no waste seen"
# Figures that differ by less than this share are said to agree.
_CLOSE = 0.02


def dates(period: Period) -> str:
    return f"{local(period.since):%a %Y-%m-%d %H:%M} to {local(period.until):%a %Y-%m-%d %H:%M %Z}"


def comparison(total: BillSummary, before: Before) -> str:
    if total.previous:
        return f"Against the period before: {trend(total)}."
    if before.recorded_since is not None and before.recorded_since > before.period.since:
        return f"The history begins on {local(before.recorded_since):%Y-%m-%d}, so there is no whole period before."
    return "No GPU time was recorded in the period before."


def limits(total: BillSummary) -> Iterator[str]:
    """Yields what the figures leave out."""
    if total.unpriced_gpu_hours and total.spent_usd is not None:
        yield f"{hours(total.unpriced_gpu_hours)} GPU-hours have no price, and are not in the dollars."
    elif total.unpriced_gpu_hours:
        yield "No workload has a price. A rule's usd_per_hour gives one."
    if total.low_use_gpu_hours:
        yield "Low use is the unused share of cards that barely worked. It is not counted as idle, or as wasted."
    yield "Long stops of the daemon are not counted."


def after_alerts(alerts: FollowUp, total: BillSummary, period: Period, now: float) -> Iterator[str]:
    if not alerts.raised:
        yield "No alert about waste is on record for this period."
    else:
        outcomes = {
            "working again": alerts.working_again,
            "ended": alerts.ended,
            "closed otherwise": alerts.closed_otherwise,
            "still open": alerts.open,
        }
        listed = ", ".join(f"{number:,} {what}" for what, number in outcomes.items() if number)
        yield f"{count(alerts.raised, 'alert')} about waste, {alerts.loud} loud. " + (
            f"{count(alerts.episodes, 'new episode')}: {listed}."
            if listed
            else "All were of earlier episodes."
        )
    if alerts.median_seconds_to_end is not None:
        yield _endings(alerts, alerts.median_seconds_to_end)
    if alerts.wasted_usd is not None and total.total.usd is not None:
        yield _agreement(alerts.wasted_usd, total.total.usd)
    if period.since < now - KEEP_SECONDS:
        yield f"Alerts are kept for {span(KEEP_SECONDS)}, so earlier ones are missing here."


def _endings(alerts: FollowUp, median: float) -> str:
    longest = span(alerts.longest_seconds_to_end or 0)
    if alerts.working_again + alerts.ended == 1:
        time = f"Where the waste stopped, that was {longest} after the first alert."
    else:
        time = f"Where the waste stopped, that took {span(median)} from the first alert (median), at most {longest}."
    cost = waste(Waste(alerts.usd_at_end, alerts.unpriced_gpu_hours_at_end))
    early = alerts.usd_at_first_alert
    before = when(early is not None, f", of which {dollars(early or 0)} before the first alert")
    return time + when(cost != "-", f" By then it had cost {cost}{before}.")


def _agreement(told: float, booked: float) -> str:
    start = f"The new episodes' own figures add up to {dollars(told)}"
    if abs(told - booked) <= _CLOSE * booked:
        return f"{start}, which agrees with the report."
    if told < booked:
        return (
            f"{start}. The report's {dollars(booked)} also has earlier episodes, the time since each open one's "
            "last alert, and idleness that raised none: brief, snoozed or ignored."
        )
    return (
        f"{start}, more than the report's {dollars(booked)}. An episode also counts its time outside the period, "
        "and short stretches that were not seen to be idle."
    )
