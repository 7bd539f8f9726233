"""Writes the daemon's log from a thread of its own, so that a reader who has stopped reading cannot freeze it."""

import contextlib
import threading
from collections.abc import Callable
from typing import BinaryIO

# A megabyte or two. A reader that works is never this far behind.
_MOST_LINES = 5000


class LogQueue:
    """Holds lines for a stream that is slow, and drops and counts those for which there is no room."""

    def __init__(self, stream: BinaryIO, report: Callable[[int], None]) -> None:
        """`report` is given the number of lines that were dropped, once the stream takes lines again."""
        self.dropped = 0
        self._stream = stream
        self._report = report
        self._lines: list[str] = []
        self._is_writing = False
        self._changed = threading.Condition()
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def add(self, line: str) -> None:
        with self._changed:
            if len(self._lines) < _MOST_LINES:
                self._lines.append(line)
                self._changed.notify_all()
            else:
                self.dropped += 1

    def drain(self, seconds: float) -> None:
        """Waits, at most this long, until all has been written."""
        with self._changed:
            self._changed.wait_for(lambda: not self._lines and not self._is_writing, seconds)

    def _write(self) -> None:
        reported = 0
        while True:
            with self._changed:
                self._is_writing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._lines)
                lines, self._lines, self._is_writing, dropped = self._lines, [], True, self.dropped
            if dropped > reported:
                self._report(dropped - reported)
                reported = dropped
            with contextlib.suppress(OSError):  # A full disk or a closed pipe must not stop the alerts.
                self._stream.write("".join(lines).encode(errors="backslashreplace"))
                self._stream.flush()
