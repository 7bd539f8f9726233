"""Puts an alert into Alertmanager's form. Its labels are its identity there, so figures go in annotations."""

import re
from datetime import UTC, datetime
from typing import Any

from watchdog.model import Alert, Kind
from watchdog.text import clean
from watchdog.wording.alert_json import as_json

Posted = dict[str, Any]
"""One entry of the array that Alertmanager takes."""

_FIGURES = ("gpu_count", "usd_per_hour", "seconds", "wasted_usd", "link")


def firing(alert: Alert, now: float, seconds: float) -> Posted:
    """Returns an alert that fires for so long, unless it is posted again."""
    subject = alert.subject
    labels = {
        **{
            f"label_{re.sub('[^a-zA-Z0-9_]', '_', key)}": value
            for key, value in sorted(subject.labels.items())
        },
        "alertname": alert.standing_kind,
        "severity": "critical" if alert.loud else "info" if alert.kind is Kind.RUN_DONE else "warning",
        "source": "gpu-watchdog",
        "lane": subject.lane,
        "workload": subject.name,
        "provider_id": subject.provider_id,
        "owner": subject.owner,
        "episode_id": alert.episode.id,
    }
    return {
        "labels": {name: clean(str(value)) for name, value in labels.items() if value},
        "annotations": annotations(alert),
        "startsAt": timestamp(min(alert.since or alert.time, now)),
        "endsAt": timestamp(now + seconds),
        **({"generatorURL": subject.link} if subject.link else {}),
    }


def annotations(alert: Alert) -> dict[str, str]:
    fields = as_json(alert)
    figures = {name: str(fields[name]) for name in _FIGURES if fields[name] is not None}
    return {
        "summary": fields["text"],
        "description": "\n".join(fields["details"]),
        "as_of": timestamp(alert.time),
        **figures,
    }


def ended(posted: Posted, now: float, resolution: Alert | None) -> Posted:
    """Returns what resolves an alert that was posted, in the words of its resolution if it has one."""
    end = timestamp(now)
    words = annotations(resolution) if resolution else posted["annotations"]
    return posted | {"annotations": words, "startsAt": min(posted["startsAt"], end), "endsAt": end}


def timestamp(epoch: float) -> str:
    """These have a fixed width, so they sort as text."""
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="milliseconds")
