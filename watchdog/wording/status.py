"""The public JSON rows of lanes and workloads, as `scan` and `status` print them."""

from typing import Any

from watchdog.model import Condition, Listing, Source
from watchdog.model.facts import UnusedRuns
from watchdog.model.reasons import ListingErrors
from watchdog.policy.checks import low_use
from watchdog.policy.detection import ActiveCondition
from watchdog.policy.state import Tracked
from watchdog.wording import reasons
from watchdog.wording.conditions import condition_rows

Row = dict[str, Any]


def source_row(source: Source, listing: Listing | None) -> Row:
    errors = tuple(dict.fromkeys(listing.errors.values())) if listing else ("not listed yet",)
    error = reasons.say(ListingErrors(errors)) or None
    notes = list(listing.remarks) if listing else []
    return {"lane": source.lane, "name": source.name, "ok": not errors, "error": error, "notes": notes}


def family_row(family: ActiveCondition) -> Row:
    """Takes a family of unused runs."""
    assert isinstance(family.facts, UnusedRuns)
    subject, timer = family.subject, family.timer
    return {
        "lane": subject.lane,
        "name": subject.name,
        "owner": subject.owner,
        "runs": family.facts.count,
        "idle_seconds": round(timer.seconds, 1),
        "wasted_usd": round(timer.usd, 4) if timer.usd else None,
    }


def workload_row(tracked: Tracked, *, timed: bool = True) -> Row:
    """One sample alone is not `timed`: it cannot tell for how long anything has been so."""
    state, timers = tracked.state, tracked.state.timers if timed else {}
    workload, idle = tracked.seen, timers.get(Condition.IDLE)
    seconds = idle.seconds if idle else 0.0 if timed and state.idle_gpus is not None else None
    # A hang, or idle cards beside working ones, is waste too.
    waste = idle or state.holding(Condition.HANG if state.status == "hung" else Condition.PARTIAL_IDLE)
    wasted = None if seconds is None or workload.usd_per_hour is None else waste.usd if waste else 0.0
    if wasted and idle and workload.shared and (others := state.holding(Condition.PARTIAL_IDLE)):
        wasted += others.usd  # There, each is about cards of its own.
    low = timers.get(Condition.LOW_USE) if state.low_use and low_use.is_open(state) else None
    return {
        "id": workload.id,
        "lane": workload.lane,
        "name": workload.name,
        "provider_id": workload.provider_id,
        "owner": workload.owner,
        "state": state.status,
        "low_use": bool(low),
        "low_use_seconds": round(low.seconds, 1) if low else None,
        "low_use_usd": round(low.usd, 4) if low and workload.usd_per_hour is not None else None,
        "reason": reasons.say(state.reason),
        "gpu_count": workload.gpu_count,
        "idle_gpus": state.idle_gpus,
        "free_gpus": state.free_gpus if workload.shared else None,
        "gpu_type": workload.gpu_type,
        "gpu_util": state.gpu_util and [u if u is None or u % 1 else int(u) for u in state.gpu_util],
        "phase": state.phase.name,
        "usd_per_hour": workload.usd_per_hour,
        "price_is_estimate": workload.price_is_estimate and workload.usd_per_hour is not None,
        "wasted_usd": None if wasted is None else round(wasted, 4),
        "idle_seconds": None if seconds is None else round(seconds, 1),
        "gpu_idle_since_epoch": int(idle.since) if idle else 0,
        "gpu_idle_advised_phases": list(state.idle.advised_phases),
        "gpu_idle_escalated_phases": list(state.idle.escalated_phases),
        "conditions": condition_rows(timers, priced=workload.usd_per_hour is not None),
        "ignored": tracked.thresholds.ignore,
        "snoozed_until": None,
        "snoozed_by": None,
        "place": workload.place,
        "labels": workload.labels,
        "started": workload.started,
        "deadline": workload.deadline,
        "link": workload.link,
    }
