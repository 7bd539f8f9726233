"""What an explanation is, and the parts that those of running and of ended workloads share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from watchdog.model import Moment, Sample, Subject
from watchdog.model.delivery import Delivery, Progress
from watchdog.policy.thresholds import DERIVED_BACKSTOP, Thresholds
from watchdog.store.queries import Sent
from watchdog.text import span, when
from watchdog.wording import alert_json
from watchdog.wording.alerts import word

COLUMNS = 60
_MOST_CARDS = 64
_BARS = "▂▃▄▅▆▇█"
_SHOWN = (
    "idle_percent",
    "advisory_after",
    "escalation_after",
    "backstop_after",
    "remind_after",
    "once_per_phase",
    "partial_after",
    "hang_after",
    "loud_gpu_hours",
    "unobservable_after",
)
_SHOWN_IF_SET = (
    "low_use_percent",
    "low_use_after",
    "unused_runs",
    "escalate_at_usd",
    "ignore",
    "owner",
    "usd_per_hour",
)


class Explanation(NamedTuple):
    """All that is known of one workload: for people, and for programs."""

    sections: dict[str, list[str]]
    """Lines, by their heading. A section can be empty."""
    fields: dict[str, Any]


@dataclass(frozen=True)
class View:
    """When, and for whom, something is explained."""

    now: float
    brief: bool = False
    """For a phone: no sparklines, and only the thresholds that someone set."""
    zone: tzinfo | None = None
    with_errors: bool = True
    """A destination's error can name hosts and accounts, and only the operators can act on it."""

    @property
    def most_alerts(self) -> int:
        return 3 if self.brief else 10

    def at(self, epoch: float) -> str:
        return clock_time(epoch, self.now, self.zone)


def clock_time(epoch: float, now: float, zone: tzinfo | None = None) -> str:
    local = datetime.fromtimestamp(epoch, UTC).astimezone(zone)
    return local.strftime("%H:%M %Z" if abs(epoch - now) < 12 * 3600 else "%Y-%m-%d %H:%M %Z")


def common_fields(subject: Subject, sent: Sequence[Sent]) -> dict[str, Any]:
    """Returns the fields that every explanation has. Those that do not apply stay `None`."""
    known = ("name", "id", "provider_id", "lane", "owner", "labels", "gpu_count", "gpu_type", "usd_per_hour")
    others = ("state", "reason", "started", "ended", "next", "no_alert_because", "thresholds", "totals")
    alerts = [
        alert_json.as_json(alert) | {"deliveries": [_delivery_fields(each) for each in deliveries]}
        for alert, deliveries in sent
    ]
    fields = {"schema": 1} | {key: getattr(subject, key) for key in known} | dict.fromkeys(others)
    return fields | {"conditions": [], "silences": [], "timeline": [], "alerts": alerts}


def sparklines(
    samples: Sequence[tuple[Sample, Moment]], idle_percent: float, whose: str = "the"
) -> list[str]:
    """Each column is the highest reading in its stretch of time."""
    if not samples:
        return []
    first, length = samples[0][1].epoch, samples[-1][1].epoch - samples[0][1].epoch
    columns = min(COLUMNS, round(length / max(samples[-1][0].interval, 0.001)) + 1)
    cards = max(len(sample.gpus) for sample, _ in samples)
    peaks: list[list[float | None]] = [[None] * columns for _ in range(min(max(cards, 1), _MOST_CARDS))]
    for sample, moment in samples:
        column = round((moment.epoch - first) / length * (columns - 1)) if length else 0
        for row, gpu in zip(peaks, sample.gpus, strict=False):
            if gpu.util is not None:
                row[column] = max(row[column] or 0, gpu.util)

    def bar(util: float | None) -> str:
        return "·" if util is None else "▁" if util <= idle_percent else _BARS[min(int(util * 7 / 100), 6)]

    lines = [
        f"GPU {number:<{len(str(len(peaks)))}} {''.join(map(bar, row))}" for number, row in enumerate(peaks)
    ]
    more = when(cards > len(peaks), f"; {cards - len(peaks)} more GPUs not shown")
    return [*lines, f"{whose} last {span(length)}: ▁ idle, █ 100%, · no reading{more}"]


def threshold_fields(thresholds: Thresholds, *more: str) -> dict[str, dict[str, Any]]:
    """Returns the keys that bear on a workload, each with its value and where that came from."""
    set_here = [key for key in (*_SHOWN_IF_SET, *thresholds.routing) if key in thresholds.origins]
    return {
        key: {
            "value": thresholds.routing[key] if key in thresholds.routing else getattr(thresholds, key),
            "origin": thresholds.origins.get(key, "default"),
        }
        for key in (*_SHOWN, *more, *set_here)
    }


def rule_lines(thresholds: Thresholds, declared: float | None, view: View, *more: str) -> Iterator[str]:
    """`declared` is the idleness that the workload itself has asked for."""
    yield f"{thresholds.rule} matches" if thresholds.rule else "no [[rule]] matches"
    for key, each in threshold_fields(thresholds, *more).items():
        if not view.brief or each["origin"] not in ("default", DERIVED_BACKSTOP):
            yield f"{key} = {_value(key, each['value'])} ({each['origin']})"
    if declared:
        capped = when(declared > thresholds.idle_ok_cap, f", capped from {span(declared)} by idle_ok_cap")
        yield f"its idle tiers wait {span(min(declared, thresholds.idle_ok_cap))} longer (watchdog-idle-ok{capped})"


def _value(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if key.endswith("_after"):
        return span(value) if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def sent_lines(sent: Sequence[Sent], view: View) -> Iterator[str]:
    for alert, deliveries in sent:
        outcomes = [
            when(len(deliveries) > 1, f"{_where(each)}: ") + _outcome(each.progress, view)
            for each in deliveries
        ]
        outcome = "; ".join(outcomes) or "logged only, as the config had no destination for it"
        yield f"{view.at(alert.time)} [{alert.kind}] {word(alert).headline} – {outcome}"


def _where(delivery: Delivery) -> str:
    owner = delivery.progress.recipient.owner
    return delivery.destination + when(owner, f" to {owner}")


def _outcome(progress: Progress, view: View) -> str:
    error = progress.error if view.with_errors else progress.error and "the operators can see why."
    return {
        "sent": "delivered",
        "pending": f"not delivered yet: {error or 'it is next in line.'}",
        "superseded": "not sent, as a later message said more",
        "dropped": f"dropped: {error}",
    }[progress.status]


def _delivery_fields(delivery: Delivery) -> dict[str, Any]:
    progress = delivery.progress
    to_owner = progress.recipient.owner is not None
    return {
        "destination": delivery.destination,
        "to_owner": to_owner,
        "status": progress.status,
        "error": progress.error,
    }
