"""Words what was spent and wasted, for `report`, the page, the chat's /report and the digest."""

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


def spend(bill: BillSummary) -> str:
    return waste(Waste(bill.spent_usd, bill.unpriced_gpu_hours))


def share(part: float | None, held: float) -> str:
    if part is None or not held:
        return "-"
    return "<1%" if 0 < part / held < 0.005 else f"{part / held:.0%}"


def change(now: float | None, before: float | None) -> str:
    """Returns how a figure has moved, as in "up 12%". It is empty if either is not known."""
    if now is None or before is None:
        return ""
    if not before:
        return "up from 0" if now else "unchanged"
    percent = round(abs(now / before - 1) * 100)
    return f"{'up' if now > before else 'down'} {percent:,}%" if percent else "unchanged"


def trend(bill: BillSummary) -> str:
    """Compares a period with the one before. Dollars are compared where there are some, and else hours."""
    if not (old := bill.previous):
        return ""
    if bill.spent_usd and old.spent_usd:
        moves = {
            "spend": change(bill.spent_usd, old.spent_usd),
            "waste": change(bill.total.usd, old.total.usd),
        }
    else:
        moves = {"GPU-hours": change(bill.held_gpu_hours, old.held_gpu_hours)}
    now, then = (share(each.idle_gpu_hours, each.held_gpu_hours) for each in (bill, old))
    idle = f"still {now} idle" if now == then else f"idle share from {then} to {now}"
    return ", ".join([*(f"{name} {move}" for name, move in moves.items() if move), idle])


def summary(bill: BillSummary) -> list[str]:
    """Returns the bill as lines for a phone."""
    held, idle, unseen = bill.held_gpu_hours, bill.idle_gpu_hours, bill.unobserved_gpu_hours
    if not held:
        return [f"No GPU time was recorded in the last {span(bill.seconds)}."]
    lines = [
        f"Wasted in the last {span(bill.seconds)}: {waste(bill.total) if idle else 'nothing that was seen'}",
        when(bill.spent_usd is not None, f"Spent: {spend(bill)}"),
        f"{hours(idle)} of {hours(held)} GPU-hours idle ({share(idle, held)})"
        + when(bill.low_use_gpu_hours, f", {hours(bill.low_use_gpu_hours or 0)} more in low use")
        + when(unseen, f", {hours(unseen)} unobserved"),
        when(bill.previous, f"Against the {span(bill.seconds)} before: {trend(bill)}"),
        *(f"• {' · '.join(filter(None, (each.name, each.owner)))}: {waste(each)}" for each in bill.worst),
    ]
    return [line for line in lines if line]


def digest(facts: Digest) -> Message:
    title, *lines = summary(facts.bill) if facts.bill else ["There is no digest this time", facts.error or ""]
    if facts.storage:
        total = dollars(sum(cost for _, cost in facts.storage))
        dearest = sorted(facts.storage, key=lambda pod: -pod[1])[:MOST_NAMED]
        lines.append(f"Storage of {count(len(facts.storage), 'stopped pod')}: about {total} a month")
        lines += (f"• {name}: {dollars(cost)}" for name, cost in dearest)
    return Message("🧾", [Strong(title)], one_each(lines))
