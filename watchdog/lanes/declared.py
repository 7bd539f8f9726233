"""What an owner can declare on the workload itself."""

import re
from collections.abc import Mapping

from watchdog.config.values import parse_duration

_KEY = "watchdog-idle-ok"
_IN_TEXT = re.compile(rf"{_KEY}=((?:[0-9.]{{1,9}}[a-z]{{1,7}}){{1,4}})", re.IGNORECASE)
# dstack sets `owner` to its own name, and has the person in a label of its own.
_OWNER_LABELS = ("dstack_user", "owner", "user", "created-by", "created_by", "skypilot-user")
_NOT_PEOPLE = ("", "dstack")


def owner_in(labels: Mapping[str, str]) -> str | None:
    """Returns the person that a machine's labels or tags name, whatever the case of their keys."""
    named = {key.lower(): value for key, value in labels.items() if value not in _NOT_PEOPLE}
    return next((named[key] for key in _OWNER_LABELS if key in named), None)


def idle_ok(*texts: str, labels: Mapping[str, str] | None = None) -> float | None:
    """Returns the seconds that `watchdog-idle-ok=90m` in a label or text declares, if it can be read."""
    declared = (labels or {}).get(_KEY) or next(
        (found[1] for text in texts if (found := _IN_TEXT.search(text))), None
    )
    try:
        return parse_duration(declared) if declared else None
    except ValueError:
        return None
