"""Small named values that belong to no record, such as the time of the last sweep."""

import json
from typing import Any, TypeVar

from watchdog.store.write_buffer import WriteBuffer

T = TypeVar("T")


class Metadata:
    """The daemon's copy of them. Each change is saved with the next commit."""

    def __init__(self, writes: WriteBuffer, saved: dict[str, Any]) -> None:
        self._writes = writes
        self._values = saved

    def get(self, name: str, default: T) -> T:
        """Returns `default` for a value that is absent, or is not of the default's type."""
        value = self._values.get(name)
        return value if isinstance(value, type(default)) else default

    def set(self, name: str, value: object) -> None:
        self._values[name] = value
        self._writes.set_row("metadata", (name,), json.dumps(value))

    def save_again(self) -> None:
        for name, value in list(self._values.items()):
            self.set(name, value)

    def warn(self, destination: str, text: str, now: float) -> None:
        """Has `status` show a warning for the next few minutes."""
        self.set(f"warning of {destination}", {"epoch": now, "text": text})
