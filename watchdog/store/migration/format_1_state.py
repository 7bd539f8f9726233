"""Converts the workloads of format 1, and the five ways in which it timed a condition, which are now one timer."""

from typing import Any

from watchdog.store.migration import format_1_alerts as alerts
from watchdog.store.migration.format_1_alerts import Json

_LEVELS = {"slurm": "job", "htcondor": "job", "kubernetes": "pod", "runpod": "pod", "host": "host"}
_ACCESS_KEYS = "shares obstacle barrier phase_log launcher sample_every sampled_by prometheus pod"
_STATE_KEYS = (
    "status gpu_util idle_gpus barrier evidence cards gpu_type boot phase last_seen last_usable from_start "
    "busy_samples peak_watts"
)
_DEFECTS = {"restarts": "node-restarting", "vanished": "node-vanished", "bound": "double-bound"}


def workload(old: Json) -> Json:
    return alerts.subject(old) | {
        **_pick(old, "scope stage started stated_phase idle_ok placement"),
        "level": _LEVELS.get(old["lane"], "machine"),
        "access": _pick(old, _ACCESS_KEYS),
    }


def thresholds(old: Json) -> Json:
    routing = {key: old[key] for key in ("chat_id", "message_thread_id") if old[key] is not None}
    dropped = ("chat_id", "message_thread_id", "warning")
    return {key: value for key, value in old.items() if key not in dropped} | {"routing": routing}


def workload_state(old: Json, listed: Json, view: Json, limits: Json, *, lingering: bool) -> Json:
    """`view` is its row in `status`, which has the count of GPUs that it was judged by."""
    episode, width, hang, loop, gpus = (
        old["episode"],
        old["width"],
        old["hang"],
        old["loop"],
        view["gpu_count"],
    )
    timers = {
        "crash-loop": loop and _episode_timer(loop["total"], gpus),
        "idle": episode and _episode_timer(episode, gpus),
        "hang": hang and _spell_timer(hang["spell"]),
        "partial-idle": width and _spell_timer(width["spell"]),
        "fault": _spell_timer(old["fault"]),
        "unobservable": _spell_timer(old["unseen"]),
    }
    phases = {"advised_phases": old["told"]["advised"], "escalated_phases": old["told"]["escalated"]}
    said_so = listed["lane"] == "gcp" and (view["phase"] or "").lower() in ("done", "failed")
    return _pick(old, _STATE_KEYS) | {
        "reason": alerts.problem(old["reason"]),
        "remainder": gpus is not None and gpus < len(old["cards"]),
        "unlisted_since": listed["unlisted_since"],
        "finished": bool((lingering or said_so) and limits["linger_after"]),
        "timers": {condition: timer for condition, timer in timers.items() if timer},
        "idle": phases | (_pick(episode, "samples util_sum last_busy in_doubt") if episode else {}),
        "partial_idle": width and {"seconds": width["seconds"], "since_busy": width["calm"]},
        "hang": hang and {"low_watts": hang["low"], "high_watts": hang["high"], "since_stray": hang["calm"]},
        "crash_loop": loop and _pick(loop, "runs this_run last_idle"),
    }


def past(old: Json) -> Json:
    loop, last = old["loop"], old["workload"]
    return _pick(old, "ended stated_phase last_seen") | {
        "crash_loop": loop and _pick(loop, "runs this_run last_idle"),
        "crash_loop_timer": loop and _episode_timer(loop["total"], last and last["gpu_count"]),
        "subject": last and alerts.subject(last),
    }


def outage(key: str, old: Json, behind_gateway: list[str]) -> tuple[str, str, Json]:
    """Returns the condition, id and record of an entry in `outages`."""
    notice = old["cause"] in alerts.NOTICES
    source = key.rpartition("/")[0] if notice else key
    timer = _pick(old, "since seconds loud") | {"announced": old["told"], "severity": int(not old["partial"])}
    record = {
        "subject": alerts.subject(old["subject"], "outage"),
        "facts": alerts.outage(old["cause"], "", 0),
        "timer": timer,
        "last_seen": old["last"],
        # A gateway whose sources cannot be told is given one that is in no config, so that it is resolved.
        "sources": (behind_gateway or [key]) if key.startswith("gateway:") else [source],
        "scope": "*" if old["unlisted"] else "",
    }
    return "unreadable-jobs" if notice else "blind-spot", key, record


def standing(source: str, key: str, old: Json) -> tuple[str, str, Json]:
    """Returns the condition, id and record of an entry in `conditions of SOURCE`. The next listing renews its facts."""
    topic, about = old["condition"]["topic"], old["condition"]["subject"]
    match topic:
        case "linger":
            facts = {
                "type": "lingering",
                "phase": old["condition"]["headline"].partition("phase became ")[2] or None,
            }
        case "quota":
            facts = alerts.quota(about["id"])
        case "machine":
            facts = {"type": _DEFECTS[key.split()[0]]}
        case _:
            facts = {"type": alerts.CONDITIONS[topic]}
    record = {
        "subject": alerts.subject(about, topic),
        "facts": facts,
        "timer": _spell_timer(old["spell"]),
        "last_seen": old["last"],
        "sources": [source],
        "scope": about["scope"],
    }
    return alerts.CONDITIONS[topic], about["lineage" if topic == "stuck" else "id"], record


def detached_run(old: Json) -> Json:
    machine = old["machine"] and old["machine"] | {"workload": workload(old["machine"]["workload"])}
    return _pick(old, "name zone absences settled ended again") | {"machine": machine}


def unread_run(source: str, prefix: str, old: Json) -> Json:
    """Returns the condition of a run whose bucket could not be read."""
    since, name = old["unread_since"], old["name"] or prefix
    nameless = {"id": prefix, "lineage": prefix, "lane": "gcp", "name": name, "place": f"GCP {old['zone']}"}
    return {
        "subject": alerts.subject(old["machine"]["workload"])
        if old["machine"]
        else nameless | {"type": "detached-run"},
        "facts": {"type": "run-unreadable", "problem": ""},
        "timer": {"since": since, "announced": old["unread_told"]},
        "last_seen": {"epoch": since, "steady": 0, "clock": ""},
        "sources": [source],
    }


def _episode_timer(old: Json, gpus: int | None) -> Json:
    return _pick(old, "since seconds usd reminders last_loud") | {
        "gpu_seconds": old["seconds"] * (gpus or 0),
        "announced": old["advised"] or old["escalated"],
        "loud": old["escalated"],
        "repeat_due": old["owed"],
    }


def _spell_timer(old: Json | None) -> Json | None:
    if old is None:
        return None
    same = _pick(old, "since seconds gpu_seconds usd loud reminders last_loud")
    return same | {"announced": old["told"], "repeat_due": old["owed"]}


def _pick(old: Json, keys: str) -> dict[str, Any]:
    return {key: old[key] for key in keys.split()}
