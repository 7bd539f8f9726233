"""How a cluster's GPUs are shared out: now, and by the hour of the day."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from watchdog.model import Listing, Workload
from watchdog.policy.placement import Stocks, part_of
from watchdog.store.reader import StateReader

FIGURES = ("total", "allocated", "idle", "free", "free_whole", "most_on_one_node", "waiting", "left_out")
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


class Need(NamedTuple):
    """A number of whole GPUs that one cluster should have free."""

    gpus: int
    one_node: bool

    def most_free(self, reports: Sequence[Mapping[str, Any]]) -> int | None:
        """Returns the most that any cluster has, of those that could be listed."""
        key = "most_on_one_node" if self.one_node else "free_whole"
        return max((report[key] for report in reports if not report["error"]), default=None)

    def is_met(self, reports: Sequence[Mapping[str, Any]]) -> bool | None:
        """Returns `None` if that depends on a cluster that could not be listed."""
        if (self.most_free(reports) or 0) >= self.gpus:
            return True
        return None if any(report["error"] for report in reports) else False


def now(lane: str, name: str, listing: Listing, rows: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """`rows` has the workloads' rows of `status`, by id. Cordoned and drained nodes are left out, with all on them."""
    error = next(iter(listing.errors.values()), None)
    head = {"lane": lane, "name": name, "error": error, "notes": list(listing.remarks)}
    if listing.cluster is None:
        error = error or "its nodes could not be listed."
        return head | dict.fromkeys(FIGURES) | {"error": error, "owners": [], "holders": []}
    cluster, stocks = listing.cluster, Stocks(listing.cluster)
    whole: Counter[str] = Counter()
    for node in cluster.nodes:
        if node.usable and not node.sliced:
            whole[node.name] += stocks.free[node.name, node.kind]
    holders = []
    for workload in listing.workloads:
        if gpus := stocks.held_by(workload).total():
            row = rows.get(workload.id, {"state": "unknown"})
            part = _idle_part(workload, row)
            idle = stocks.held_by(part).total() if part else None
            holders.append(holder(workload, gpus, row["state"], idle))
    figures = {
        "total": sum(node.gpus for node in cluster.nodes if node.usable),
        "allocated": sum(node.used for node in cluster.nodes if node.usable),
        "free": sum(stocks.free.values()),
        "free_whole": whole.total(),
        "most_on_one_node": max(whole.values(), default=0),
        "left_out": sum(node.gpus for node in cluster.nodes if not node.usable),
    }
    return (
        head
        | dict.fromkeys(FIGURES)
        | figures
        | shares(holders, ((w.owner, w.gpus) for w in cluster.waiting))
    )


def _idle_part(workload: Workload, row: Mapping[str, Any]) -> Workload | None:
    """Returns a workload with only the cards that do no work, or `None` if its sample proved nothing."""
    if row["state"] in ("idle", "hung"):
        return workload
    if row.get("idle_gpus") is None:
        return None
    utils = row["gpu_util"] or ()
    quietest = sorted(range(len(utils)), key=lambda position: utils[position] or 0)
    return part_of(workload, quietest[: row["idle_gpus"]], len(utils))


def holder(workload: Workload, gpus: int, state: str, idle: int | None) -> dict[str, Any]:
    """Returns one of a report's `holders`."""
    return {
        "name": workload.name,
        "provider_id": workload.provider_id,
        "owner": workload.owner,
        "gpus": gpus,
        "idle": idle,
        "state": state,
        "started": workload.started,
        "nodes": list(dict.fromkeys(each.node for each in workload.placement)),
    }


def shares(holders: Sequence[Mapping[str, Any]], waiting: Iterable[tuple[str, float]]) -> dict[str, Any]:
    """Returns the part of a report that follows from who holds GPUs, and from how many each owner waits for."""
    owners: dict[str | None, dict[str, Any]] = defaultdict(lambda: {"allocated": 0, "idle": 0, "waiting": 0})
    for each in holders:
        owners[each["owner"]]["allocated"] += each["gpus"]
        owners[each["owner"]]["idle"] += each["idle"] or 0
    for owner, gpus in waiting:
        owners[owner]["waiting"] += gpus
    sampled = not holders or any(each["idle"] is not None for each in holders)
    return {
        "idle": sum(each["idle"] for each in owners.values()) if sampled else None,
        "waiting": round(sum(each["waiting"] for each in owners.values()), 2),
        "owners": [
            {
                "owner": owner,
                **each,
                "idle": each["idle"] if sampled else None,
                "waiting": round(each["waiting"], 2),
            }
            for owner, each in sorted(owners.items(), key=lambda item: -item[1]["allocated"])
        ],
        "holders": sorted(holders, key=lambda h: (-(h["idle"] or 0), h["state"] == "busy", -h["gpus"])),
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
