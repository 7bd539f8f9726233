"""The order in which workloads are shown, and the line that sums them up."""

from typing import Any

from watchdog.text import count, unique_names, when
from watchdog.wording import conditions

Row = dict[str, Any]

# What needs a person comes first.
STATES = ("idle", "hung", "fault", "partial", "unknown", "starting", "busy")
_SHOWN = (*STATES, "free")
# What has no price is ranked as if it cost this, so that 64 idle cards of a cluster come before one cheap pod.
_ORDERING_USD_PER_GPU_HOUR = 2


def shown_state(row: Row) -> str:
    """Returns the state for people to read. A shared host of which nobody holds a card is `free`."""
    return str(row["state"]) if _held_share(row) else "free"


def _held_share(row: Row) -> float:
    return 1 - row["free_gpus"] / row["gpu_count"] if row.get("free_gpus") and row["gpu_count"] else 1


def by_state(rows: list[Row]) -> list[Row]:
    """Returns rows in the order of the table, which has room for all."""
    return sorted(
        rows, key=lambda row: (_SHOWN.index(shown_state(row)), -(row["usd_per_hour"] or 0), row["name"])
    )


def worst_first(rows: list[Row]) -> list[Row]:
    """Those with an open alert come first, then other trouble. Within each, by cost so far and then by price."""

    def badness(row: Row) -> tuple[Any, ...]:
        held = conditions.holding(row)
        state = "partial" if held else shown_state(row)
        rank = 0 if any(each["alert"] for each in held) else max(_SHOWN.index(state), _SHOWN.index("partial"))
        costs = [each["wasted_usd"] or _ORDERING_USD_PER_GPU_HOUR * each["gpu_hours"] for each in held]
        price = row["usd_per_hour"] or _ORDERING_USD_PER_GPU_HOUR * (row["gpu_count"] or 0)
        return row["ignored"], rank, -max(costs, default=row["wasted_usd"] or 0), -price, row["name"]

    return sorted(rows, key=badness)


def named(rows: list[Row], limit: int = 60, key: str = "name") -> list[Row]:
    """The rows for people to read, with no two names alike."""
    names = unique_names(((row[key], row["provider_id"]) for row in rows), limit)
    return [row | {key: name} for row, name in zip(rows, names, strict=True)]


def summary(workloads: list[Row], *, whole: bool) -> str:
    if not workloads:
        return "Nothing holds GPUs." if whole else "No workloads are known."
    states = [shown_state(row) for row in workloads]
    counts = ", ".join(f"{states.count(state)} {state}" for state in _SHOWN if state in states)
    idle = [row for row in workloads if shown_state(row) == "idle"]
    rate = sum((row["usd_per_hour"] or 0) * _held_share(row) for row in idle)
    unpriced = sum(
        (row["gpu_count"] or 0) - (row.get("free_gpus") or 0) for row in idle if row["usd_per_hour"] is None
    )
    cost = f" The idle ones cost ${rate:,.2f}/h" + when(
        unpriced, f", plus {count(unpriced, 'GPU')} with no price"
    )
    return f"{count(len(workloads), 'workload')}: {counts}." + when(rate, f"{cost}.")
