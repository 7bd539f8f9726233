"""Words what was wasted, for `report`, the chat's /report and the digest."""

from watchdog.model.facts import MOST_NAMED, BillSummary, Digest, Waste
from watchdog.text import count, dollars, span, when
from watchdog.wording.message import Message, Strong, one_each


def hours(amount: float) -> str:
    if amount < 0.05:
        return "<0.1" if amount else "0"
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.1f}"


def waste(wasted: Waste) -> str:
    """Hours with no price are said as hours, never as $0."""
    parts = [dollars(wasted.usd)] if wasted.usd is not None else []
    if wasted.unpriced_gpu_hours:
        parts.append(f"{hours(wasted.unpriced_gpu_hours)} GPU-h unpriced")
    return " + ".join(parts) or "-"


def summary(bill: BillSummary) -> list[str]:
    """Returns the bill as lines for a phone."""
    held, idle, unseen = bill.held_gpu_hours, bill.idle_gpu_hours, bill.unobserved_gpu_hours
    if not held:
        return [f"No GPU time was recorded in the last {span(bill.seconds)}."]
    return [
        f"Wasted in the last {span(bill.seconds)}: {waste(bill.total) if idle else 'nothing that was seen'}",
        f"{hours(idle)} of {hours(held)} GPU-hours idle ({idle / held:.0%})"
        + when(unseen, f", {hours(unseen)} unobserved"),
        *(f"• {' · '.join(filter(None, (each.name, each.owner)))}: {waste(each)}" for each in bill.worst),
    ]


def digest(facts: Digest) -> Message:
    title, *lines = summary(facts.bill) if facts.bill else ["There is no digest this time", facts.error or ""]
    if facts.storage:
        total = dollars(sum(cost for _, cost in facts.storage))
        dearest = sorted(facts.storage, key=lambda pod: -pod[1])[:MOST_NAMED]
        lines.append(f"Storage of {count(len(facts.storage), 'stopped pod')}: about {total} a month")
        lines += (f"• {name}: {dollars(cost)}" for name, cost in dearest)
    return Message("🧾", [Strong(title)], one_each(lines))
