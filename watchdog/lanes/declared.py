"""What an owner can declare on the workload itself."""

import re
from collections.abc import Mapping

from watchdog.config.values import parse_duration

_KEY = "watchdog-idle-ok"
_IN_TEXT = re.compile(rf"{_KEY}=((?:[0-9.]{{1,9}}[a-z]{{1,7}}){{1,4}})", re.IGNORECASE)


def idle_ok(*texts: str, labels: Mapping[str, str] | None = None) -> float | None:
    """Returns the seconds that `watchdog-idle-ok=90m` in a label or text declares, if it can be read."""
    declared = (labels or {}).get(_KEY) or next(
        (found[1] for text in texts if (found := _IN_TEXT.search(text))), None
    )
    try:
        return parse_duration(declared) if declared else None
    except ValueError:
        return None
