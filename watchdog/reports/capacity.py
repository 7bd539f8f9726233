"""How a cluster's GPUs are shared out: now, and by the hour of the day."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from watchdog.model import Snapshot
from watchdog.policy.contention import free_gpus
from watchdog.store.peek import Peek


def now(lane: str, name: str, snapshot: Snapshot, states: Mapping[str, str]) -> dict[str, Any]:
    """Cordoned and drained nodes are left out, with all that is on them."""
    head = {"lane": lane, "name": name, "error": next(iter(snapshot.unseen.values()), None)}
    if snapshot.cluster is None:
        unknown = dict.fromkeys(
            ("total", "allocated", "idle", "free", "most_on_one_node", "waiting", "left_out")
        )
        return (
            head
            | unknown
            | {"error": head["error"] or "its nodes could not be listed.", "owners": [], "holders": []}
        )
    cluster, free = snapshot.cluster, free_gpus(snapshot.cluster)
    owners: dict[str | None, Counter[str]] = defaultdict(Counter)
    holders: list[dict[str, Any]] = []
    sampled = not snapshot.workloads
    for workload in snapshot.workloads:
        gpus, state = (
            sum(held for node, held in workload.placement if node in free),
            states.get(workload.id, "unknown"),
        )
        sampled = sampled or state not in ("unknown", "starting")
        if gpus:
            owners[workload.owner].update(allocated=gpus, idle=gpus * (state in ("idle", "hung")))
            holders.append(
                {
                    "name": workload.name,
                    "owner": workload.owner,
                    "gpus": gpus,
                    "state": state,
                    "started": workload.started,
                }
            )
    for waiting in cluster.waiting:
        owners[waiting.owner]["waiting"] += waiting.gpus
    return head | {
        "total": sum(node.gpus for node in cluster.nodes if node.usable),
        "allocated": sum(node.used for node in cluster.nodes if node.usable),
        "idle": sum(each["idle"] for each in owners.values()) if sampled else None,
        "free": sum(free.values()),
        "most_on_one_node": max(free.values(), default=0),
        "waiting": sum(waiting.gpus for waiting in cluster.waiting),
        "left_out": sum(node.gpus for node in cluster.nodes if not node.usable),
        "owners": [
            {
                "owner": owner,
                "allocated": each["allocated"],
                "idle": each["idle"] if sampled else None,
                "waiting": each["waiting"],
            }
            for owner, each in sorted(owners.items(), key=lambda item: -item[1]["allocated"])
        ],
        "holders": sorted(holders, key=lambda each: (each["state"] == "busy", -each["gpus"])),
    }


def by_hour(peek: Peek, since: float, only: str | None) -> list[dict[str, Any]]:
    """The GPUs held in each hour of the local day, on the average day and on the worst."""
    query = """
        SELECT hour, json_extract(workload, '$.labels.cluster'), json_extract(workload, '$.owner'), sum(held) / 3600
        FROM totals JOIN runs ON key = run
        WHERE hour >= ? AND json_array_length(workload, '$.placement') GROUP BY 1, 2, 3
    """
    hours: dict[tuple[str, int], dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    days = set()
    for hour, cluster, owner, gpus in peek.connection.execute(query, (since // 3600,)):
        local = datetime.fromtimestamp(hour * 3600, UTC).astimezone()
        days.add(local.date())
        if only in (None, cluster):
            hours[cluster, local.hour][hour][owner or "-"] += gpus
    rows = []
    for (cluster, hour), each_day in sorted(hours.items()):
        total = sum(each_day.values(), Counter[str]())
        owners = {owner: round(gpus / len(days), 2) for owner, gpus in total.most_common()}
        peak = max(day.total() for day in each_day.values())
        rows.append(
            {
                "cluster": cluster,
                "hour": hour,
                "mean_gpus": round(total.total() / len(days), 2),
                "peak_gpus": round(peak, 2),
                "owners": owners,
            }
        )
    return rows
