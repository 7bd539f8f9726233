"""Words the summary of what would have rung during quiet hours."""

from watchdog.model import Alert
from watchdog.model.facts import MissedAlert, QuietHoursEnded
from watchdog.text import clean, count, span, when
from watchdog.wording.message import Message, Strong, one_each

_LONGEST_HEADLINE = 160
_LONGEST_OWNER = 60


def quiet_hours_ended(alert: Alert, facts: QuietHoursEnded) -> Message:
    rate = when(facts.usd_per_hour, f", at ${facts.usd_per_hour:,.2f}/h{when(facts.open > 1, ' together')}")
    lines, rest = [], facts.count - len(facts.listed)
    for state, heading in (("once", ""), ("open", f"Still open{rate}:"), ("over", "Over by now:")):
        if entries := [_entry(each, alert.time) for each in facts.listed if each.state == state]:
            lines += [heading, *entries]
    lines.append(when(rest, f"… and {rest} more, which `gpu-watchdog alerts` has."))
    title = f"Quiet hours are over: {count(facts.count, 'alert')} would have rung"
    return Message("🌅", [Strong(title), when(facts.open, f", {facts.open} still open")], one_each(lines))


def _entry(missed: MissedAlert, now: float) -> str:
    """The figures in a headline are those of its own time."""
    ago = when(missed.state == "open", "as of ") + f"{span(max(0, now - missed.time))} ago"
    owner = missed.owner and clean(missed.owner, _LONGEST_OWNER)
    return " · ".join(filter(None, (clean(missed.headline, _LONGEST_HEADLINE), owner, ago)))
