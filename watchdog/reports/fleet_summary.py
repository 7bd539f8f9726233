"""The order in which workloads are shown, and the line that sums them up."""

from typing import Any

from watchdog.text import count

Row = dict[str, Any]

# What needs a person comes first.
STATES = ("idle", "hung", "fault", "partial", "unknown", "starting", "busy")


def worst_first(rows: list[Row]) -> list[Row]:
    return sorted(
        rows, key=lambda row: (STATES.index(row["state"]), -(row["usd_per_hour"] or 0), row["name"])
    )


def summary(workloads: list[Row], *, whole: bool) -> str:
    if not workloads:
        return "Nothing holds GPUs." if whole else "No workloads are known."
    states = [row["state"] for row in workloads]
    counts = ", ".join(f"{states.count(state)} {state}" for state in STATES if state in states)
    idle = sum(row["usd_per_hour"] or 0 for row in workloads if row["state"] == "idle")
    return f"{count(len(workloads), 'workload')}: {counts}." + f" The idle ones cost ${idle:,.2f}/h." * bool(
        idle
    )
