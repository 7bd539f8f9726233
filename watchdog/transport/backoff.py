"""Spaces out the attempts at something that keeps failing."""

import random

import anyio

from watchdog.errors import WatchdogError

# A machine that comes back is seen again within this long.
LONGEST = 5 * 60


def doubling(first: float, longest: float, failures: int) -> float:
    """Returns the wait before a retry: `first`, doubled for each earlier failure in a row, at most `longest`."""
    # A higher power of two does not fit in a float.
    return min(first * 2.0 ** min(failures, 1023), longest)


class Backoff:
    """Exponential back-off with jitter: after a failure, `check` raises that error until a retry is due."""

    def __init__(self, first: float) -> None:
        self._first = first
        self._failures = 0
        self._until = 0.0
        self._error: WatchdogError | None = None

    @property
    def reason(self) -> str | None:
        """Why the last attempt failed, if it did."""
        return str(self._error) if self._error else None

    def check(self) -> None:
        """Raises the last error again while it is too early for another attempt."""
        if self._error and anyio.current_time() < self._until:
            raise self._error.with_traceback(None)

    def failed(self, error: WatchdogError, at_least: float = 0) -> None:
        # The jitter keeps a fleet that failed together from coming back together.
        wait = doubling(self._first, min(16 * self._first, LONGEST), self._failures) * random.uniform(0.75, 1)
        wait = max(wait, doubling(at_least, 4 * at_least, self._failures))
        self._failures, self._error, self._until = self._failures + 1, error, anyio.current_time() + wait

    def succeeded(self) -> None:
        self._failures, self._error = 0, None
