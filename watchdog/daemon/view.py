"""The public JSON form of lanes and workloads, as `scan` and `status` print it."""

from typing import Any

from watchdog.model import Snapshot, Workload
from watchdog.policy.judge import as_seen
from watchdog.policy.limits import Limits
from watchdog.policy.spell import Spell
from watchdog.policy.state import State

View = dict[str, Any]


def of_lane(lane: str, name: str, snapshot: Snapshot | None) -> View:
    reasons = list(dict.fromkeys(snapshot.unseen.values())) if snapshot else ["not listed yet"]
    more = f" And {len(reasons) - 3} more." if len(reasons) > 3 else ""
    return {"lane": lane, "name": name, "ok": not reasons, "error": " ".join(reasons[:3]) + more or None}


def of_workload(workload: Workload, state: State, limits: Limits, *, timed: bool = True) -> View:
    """One sample alone is not `timed`: it cannot tell for how long anything has been so."""
    workload, episode = as_seen(workload, state), state.episode if timed else None
    seconds = episode.seconds if episode else 0.0 if timed and state.idle_gpus is not None else None
    # A hang, or idle cards beside working ones, is waste too.
    spell = (
        (state.hang and state.hang.spell if state.status == "hung" else state.width and state.width.spell)
        if timed
        else None
    )
    wasted = None if seconds is None or workload.usd_per_hour is None else (episode or spell or Spell(0)).usd
    return {
        "id": workload.id,
        "lane": workload.lane,
        "name": workload.name,
        "provider_id": workload.provider_id,
        "owner": workload.owner,
        "state": state.status,
        "reason": state.reason,
        "gpu_count": workload.gpu_count,
        "gpu_type": workload.gpu_type,
        "gpu_util": state.gpu_util and [u if u is None or u % 1 else int(u) for u in state.gpu_util],
        "phase": state.phase.name,
        "usd_per_hour": workload.usd_per_hour,
        "price_is_estimate": workload.price_is_estimate and workload.usd_per_hour is not None,
        "wasted_usd": None if wasted is None else round(wasted, 4),
        "idle_seconds": None if seconds is None else round(seconds, 1),
        "gpu_idle_since_epoch": int(episode.since) if episode else 0,
        "gpu_idle_advised_phases": list(state.told.advised),
        "gpu_idle_escalated_phases": list(state.told.escalated),
        "ignored": limits.ignore,
        "snoozed_until": None,
        "snoozed_by": None,
        "place": workload.place,
        "labels": workload.labels,
        "started": workload.started,
        "deadline": workload.deadline,
        "link": workload.link,
    }
