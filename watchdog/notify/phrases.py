"""The phrases that messages and tables share."""

import re

from watchdog.model import Alert, Kind, Workload
from watchdog.notify.markup import Line, Link, dotted
from watchdog.text import count, dollars, span

_MODEL = re.compile(
    r"\b(?:RTX|GTX)[ -](?:PRO )?A?\d{3,4}(?: Ti| Ada)?|\b[A-Z]{1,2}\d{1,3}[A-Z]?(?![A-Za-z0-9])"
)
PLURALS = {
    Kind.ADVISORY: "workloads are idle",
    Kind.ESCALATION: "workloads are idle",
    Kind.REMINDER: "workloads are still idle",
    Kind.WIDTH: "workloads have idle GPUs",
    Kind.HANG: "workloads may be hung",
    Kind.FAULT: "GPU faults",
    Kind.UNOBSERVABLE: "workloads are out of sight",
    Kind.LANE_BLIND: "blind spots",
    Kind.RUN_DONE: "runs are done",
    Kind.RUN_FAILED: "runs have failed",
    Kind.RUN_VANISHED: "runs have vanished",
    Kind.RUN_LINGERING: "VMs are lingering",
    Kind.RESOLVED: "alerts are over",
}


def gpus(number: int | None, gpu_type: str | None) -> str:
    """`8×H100` for eight of `NVIDIA H100 80GB HBM3`."""
    if not number:
        return "GPUs"
    if not gpu_type:
        return count(number, "GPU")
    model = _MODEL.search(gpu_type)
    return f"{number}×{model[0] if model else gpu_type.removeprefix('NVIDIA ')[:24]}"


def held(workload: Workload) -> str:
    return gpus(workload.gpu_count, workload.gpu_type)


def total(alert: Alert) -> str | None:
    """What it has cost: in dollars, else in GPU-hours once those amount to something."""
    if alert.wasted_usd:
        return f"about {dollars(alert.wasted_usd)}" if alert.wasted_usd >= 0.01 else "under a cent"
    hours = alert.gpu_hours or (alert.workload.gpu_count or 0) * alert.seconds / 3600
    return f"{hours:,.{hours < 10:d}f} GPU-hours" if hours >= 0.1 else None


def outlook(workload: Workload, now: float, share: float = 1) -> str:
    """What it costs if nobody acts. `share` is the part of the workload that is meant."""
    left = (workload.deadline or now) - now
    if not workload.usd_per_hour:
        return f"Its time limit is in {span(left)}" if left > 0 else ""
    rate = workload.usd_per_hour * share
    price = f"${rate:,.2f}/h" + (" (estimate)" if workload.price_is_estimate else "")
    if left > 0:
        return f"{price}; about {dollars(rate * left / 3600)} more before its time limit in {span(left)}"
    return f"{price}; about {dollars(rate * 24)} for each further day"


def whereabouts(workload: Workload) -> Line:
    return dotted(
        workload.place, workload.owner, Link("Open in console", workload.link) if workload.link else None
    )
