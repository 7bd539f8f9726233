"""How a cluster's GPUs are shared out: now, and by the hour of the day."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from watchdog.model import Listing
from watchdog.policy.placement import Stocks
from watchdog.store.reader import StateReader

_FIGURES = ("total", "allocated", "idle", "free", "free_whole", "most_on_one_node", "waiting", "left_out")
_OF_AN_HOUR = (
    "cluster",
    "hour",
    "mean_gpus",
    "peak_gpus",
    "owners",
    "mean_waiting",
    "peak_waiting",
    "waiting_owners",
)
_HELD = """
    SELECT hour, json_extract(workload, '$.labels.cluster'), json_extract(workload, '$.owner'), sum(held) / 3600
    FROM totals JOIN runs ON key = run
    WHERE hour >= ? AND json_valid(workload) AND json_array_length(workload, '$.placement') GROUP BY 1, 2, 3
"""
_WAITING = "SELECT hour, cluster, owner, gpu_seconds / 3600 FROM waits WHERE hour >= ?"
_Days = dict[int, Counter[str]]
"""For one hour of the day: each owner's GPUs, on each day."""


def now(lane: str, name: str, listing: Listing, states: Mapping[str, str]) -> dict[str, Any]:
    """Cordoned and drained nodes are left out, with all that is on them."""
    error = next(iter(listing.errors.values()), None)
    head = {"lane": lane, "name": name, "error": error, "notes": list(listing.remarks)}
    if listing.cluster is None:
        error = error or "its nodes could not be listed."
        return head | dict.fromkeys(_FIGURES) | {"error": error, "owners": [], "holders": []}
    cluster, stocks = listing.cluster, Stocks(listing.cluster)
    whole: Counter[str] = Counter()
    for node in cluster.nodes:
        if node.usable and not node.sliced:
            whole[node.name] += stocks.free[node.name, node.kind]
    owners: dict[str | None, Counter[str]] = defaultdict(Counter)
    holders: list[dict[str, Any]] = []
    sampled = not listing.workloads
    for workload in listing.workloads:
        gpus, state = stocks.held_by(workload).total(), states.get(workload.id, "unknown")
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
        "free": sum(stocks.free.values()),
        "free_whole": whole.total(),
        "most_on_one_node": max(whole.values(), default=0),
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


def by_hour(reader: StateReader, since: float, only: str | None) -> list[dict[str, Any]]:
    """The GPUs held and waited for in each hour of the local day, on the average day and on the worst."""
    held: dict[tuple[str, int], _Days] = defaultdict(lambda: defaultdict(Counter))
    waiting: dict[tuple[str, int], _Days] = defaultdict(lambda: defaultdict(Counter))
    recorded = set()
    for query, hours in ((_HELD, held), (_WAITING, waiting)):
        for hour, cluster, owner, gpus in reader.connection.execute(query, (since // 3600,)):
            recorded.add(hour)
            if only in (None, cluster):
                hours[cluster, _of_the_day(hour)][hour][owner or "-"] += gpus
    # The first and the last day are seldom whole, so each hour has its own number of days.
    days = Counter(map(_of_the_day, range(min(recorded, default=1), max(recorded, default=0) + 1)))
    rows = []
    for cluster, hour in sorted({*held, *waiting}):
        figures = (*_summary(held[cluster, hour], days[hour]), *_summary(waiting[cluster, hour], days[hour]))
        rows.append(dict(zip(_OF_AN_HOUR, (cluster, hour, *figures), strict=True)))
    return rows


def _of_the_day(hour: int) -> int:
    return datetime.fromtimestamp(hour * 3600, UTC).astimezone().hour


def _summary(each_day: _Days, days: int) -> tuple[float, float, dict[str, float]]:
    """The mean, the peak, and each owner's mean."""
    total = sum(each_day.values(), Counter[str]())
    peak = max((day.total() for day in each_day.values()), default=0)
    owners = {owner: round(gpus / days, 2) for owner, gpus in total.most_common()}
    return round(total.total() / days, 2), round(peak, 2), owners
