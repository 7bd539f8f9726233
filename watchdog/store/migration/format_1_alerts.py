"""Converts the alerts of format 1, which held free strings where format 2 has typed facts.

Format 1 is frozen, so its few sentences with figures in them can be read back. An alert that was all sentences
stays so, as `preworded` facts.
"""

import re
from typing import Any

from watchdog.text import span

Json = dict[str, Any]

CONDITIONS = {
    "idle": "idle",
    "loop": "crash-loop",
    "width": "partial-idle",
    "hang": "hang",
    "fault": "fault",
    "unseen": "unobservable",
    "outage": "blind-spot",
    "run": "run-ended",
    "linger": "lingering",
    "stuck": "stuck-stopping",
    "quota": "quota-full",
    "leak": "leak",
    "contention": "contention",
    "machine": "node-defect",
    "state": "state-unsaved",
    "digest": "digest",
}
NOTICES = ("adopted", "shared")
_OUTCOMES = {
    "working": "working",
    "busy": "working",
    "spinning": "spinning",
    "idle": "idle",
    "booted": "booted",
    "restarted": "restarted",
    "stable": "stable",
    "changed": "cards-changed",
    "taken": "reassigned",
    "gone": "ended",
    "off": "turned-off",
}
_LANE_TITLES = {
    "gcp": "GCP",
    "runpod": "RunPod",
    "slurm": "Slurm",
    "kubernetes": "Kubernetes",
    "htcondor": "HTCondor",
}
_SUBJECT_TYPES = {
    "quota": "project",
    "leak": "namespace",
    "contention": "cluster",
    "machine": "node",
    "state": "watchdog",
    "digest": "watchdog",
}
_SUBJECT_KEYS = (
    "id lineage lane name place provider_id owner labels gpu_count gpu_type usd_per_hour price_is_estimate "
    "own_hardware deadline link"
)
_HANG = re.compile(
    r"(?:(\d+) of (\d+)|GPU) at 100% but only (\d+) W of (\d+) W.*?(?:it drew (\d+) W before)?$"
)


def subject(old: Json, topic: str = "") -> Json:
    """Format 1 stored every subject as a workload."""
    new = {key: old[key] for key in _SUBJECT_KEYS.split()} | {"type": _SUBJECT_TYPES.get(topic, "workload")}
    if topic == "outage" and old["id"].startswith("gateway:"):
        new["type"] = "gateway"
    elif topic == "outage":
        new |= {"type": "source", "place": _LANE_TITLES.get(old["lane"], "")}
    elif old["id"].startswith("gs://"):
        new["type"] = "detached-run"
    return new


def problem(text: str) -> Json:
    return {"type": "problem", "text": text}


def quota(subject_id: str) -> Json:
    scope, metric = subject_id.split()[-2:]
    return {"type": "quota-full", "metric": metric, "region": None if scope == "global" else scope}


def outage(cause: str, text: str, hidden: int) -> Json:
    if cause in NOTICES:
        return {"type": "unreadable-jobs", "cause": cause, "reason": problem(text), "jobs": hidden}
    return {"type": "blind-spot", "cause": cause, "reason": problem(text), "hidden": hidden}


def alert(old: Json) -> Json:
    workload, repeat = old["workload"], old["repeat"]
    return {
        "time": old["time"],
        "subject": subject(workload, old["topic"]),
        "facts": _resolution(old) if old["kind"] == "resolved" else _facts(old),
        "tier": "quiet" if not old["loud"] else "reminder" if repeat else "loud",
        "repeat": repeat,
        "since": old["since"],
        "seconds": old["seconds"],
        "wasted_usd": old["wasted_usd"],
        "gpu_hours": old["gpu_hours"] or 0,
        "circumstances": {
            "phase": old["phase"],
            "evidence": old["evidence"],
            "waiting_jobs": old["waiting"],
            **{key: workload[key] for key in ("remainder", "sampled_by", "unlisted_since")},
        },
    }


def progress(message: Json) -> Json:
    routing = {"chat_id": message["chat"], "message_thread_id": message["topic"]}
    receipt = {"channel": message["sent_to"], "message_id": message["telegram_id"]}
    return {
        "routing": {key: value for key, value in routing.items() if value is not None},
        **{key: message[key] for key in ("status", "settled", "error", "held_up", "sent_with")},
        "replaces_loud": message["for_loud"],
        "receipt": receipt if message["sent_to"] is not None else None,
        "notes": message["answers"],
    }


def _resolution(old: Json) -> Json:
    topic, workload = old["topic"], old["workload"]
    removed = old["cause"] == "gone" and workload["lane"] == "host"
    return {
        "type": "resolved",
        "condition": "run-unreadable" if topic == "run" else CONDITIONS[topic],
        "outcome": "removed" if removed else _OUTCOMES.get(old["cause"], "cleared"),
        "last": quota(workload["id"]) if topic == "quota" else None,
    }


def _facts(old: Json) -> Json:
    detail, lines = old["detail"], old["lines"]
    cause = lines[0].removeprefix("Cause: ") if lines else ""
    match old["topic"], old["kind"]:
        case "idle", "gpu-idle-advisory" | "gpu-idle-escalation" | "gpu-idle-reminder":
            return {
                "type": "idle",
                "cpu_only_phase": old["cause"] == "cpu-phase",
                "never_worked": old["never_worked"],
            }
        case "loop", _:
            blind = problem(cause) if lines else None
            return {"type": "crash-loop", "restarts": int(detail.split()[0]), "unobservable": blind}
        case "width", _:
            idle = {
                "cards": _cards(detail, old["cards"]),
                "total": old["workload"]["gpu_count"] or old["cards"],
            }
            return {"type": "partial-idle", "idle": idle}
        case "hang", _:
            spinning, total, watts, limit, earlier = _HANG.findall(detail)[0]
            cards = {
                "spinning": int(spinning or 1),
                "total": int(total or 1),
                "watts": int(watts),
                "limit_watts": int(limit),
            }
            return {"type": "hang", "cards": cards, "earlier_watts": int(earlier) if earlier else None}
        case "fault", _:
            return {"type": "fault", "reason": problem(detail)}
        case "unseen", _:
            return {
                "type": "unobservable",
                "reason": problem(detail),
                "booting": old["workload"]["stage"] == "booting",
            }
        case "outage", _:
            return outage(old["cause"], detail, old["cards"] or 0)
        case "run", "gpu-unobservable":
            return {"type": "run-unreadable", "problem": cause}
        case "state", _ if old["since"]:
            return {"type": "state-unsaved", "error": lines[0]}
        case "state", _:
            return {"type": "state-set-aside", "path": lines[1].removeprefix("The old file is ")}
        case "idle", kind:
            raise ValueError(f"{kind} is no kind of format 1")
    return _preworded(old)


def _preworded(old: Json) -> Json:
    headline, _, more = old["detail"].replace("{time}", span(old["seconds"])).partition(". ")
    lines = [line for line in (more, *old["lines"]) if line]
    if old["topic"] == "digest":
        headline = lines.pop(0)
    log = None
    if old["link"]:
        log = {
            "name": old["link"][0],
            "url": old["link"][1],
            "tail": [x[2:] for x in lines if x.startswith("│")],
        }
        lines = [line for line in lines if not line.startswith("│")]
    about = {"type": "preworded", "condition": CONDITIONS[old["topic"]], "kind": old["kind"]}
    return about | {
        "headline": headline if old["topic"] == "digest" else headline.rstrip("."),
        "lines": lines,
        "log": log,
    }


def _cards(text: str, count: int) -> list[tuple[int, str | None]]:
    """Reads `0–3, 6 on node01; more on 2 other nodes`. Nodes that it only counted get made-up names."""
    cards: list[tuple[int, str | None]] = []
    for part in text.split("; "):
        spans, _, node = part.partition(" on ")
        if spans == "more":
            nodes, left = int(node.split()[0]), count - len(cards)
            cards += ((number, f"unnamed-{min(number, nodes - 1)}") for number in range(left))
        else:
            ranges = ([int(end) for end in each.split("–")] for each in spans.split(", "))
            cards += ((number, node or None) for ends in ranges for number in range(ends[0], ends[-1] + 1))
    return cards
