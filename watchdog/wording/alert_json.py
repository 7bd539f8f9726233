"""The one JSON object that describes an alert: to a webhook, in `alerts --json` and in the log."""

from typing import Any

from watchdog.model import Alert
from watchdog.wording.alerts import word
from watchdog.wording.message import plain_line


def as_json(alert: Alert) -> dict[str, Any]:
    """What is not known is `None`. The fields that a person looks for come first."""
    subject, message = alert.subject, word(alert)
    return {
        "kind": str(alert.kind),
        "workload": subject.name,
        "id": subject.id,
        "text": message.headline,
        "owner": subject.owner,
        "provider_id": subject.provider_id,
        "lane": subject.lane or None,
        "loud": alert.loud,
        "resolves": alert.resolves and str(alert.resolves),
        "details": [plain_line(line) for line in message.all_lines()[1:-1]],
        "labels": subject.labels,
        "gpu_count": subject.gpu_count,
        "usd_per_hour": _figure(subject.usd_per_hour),
        "seconds": _figure(alert.seconds),
        "wasted_usd": _figure(alert.wasted_usd),
        "link": subject.link,
        "time": int(alert.time),
        "alert_id": alert.id,
        "episode_id": alert.episode.id,
        "schema": 1,
    }


def _figure(number: float | None) -> float | None:
    """Always a float, as it is once stored, so that a second try after a restart has the same bytes."""
    return None if number is None else round(float(number), 4)
