"""Passes each finding on as it is made, and counts the failures."""

from collections.abc import Callable
from typing import Literal

Grade = Literal["ok", "note", "FAIL"]


class Findings:
    """What `doctor` hands to each check, for it to report to."""

    def __init__(self, show: Callable[[Grade, str, str], None]) -> None:
        self._show = show
        self.failures = 0

    def ok(self, step: str, text: str) -> None:
        self._show("ok", step, text)

    def note(self, step: str, text: str) -> None:
        self._show("note", step, text)

    def fail(self, step: str, text: str) -> None:
        self.failures += 1
        self._show("FAIL", step, text)
