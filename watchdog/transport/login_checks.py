"""Finds out whether machines let us in, for lanes that have another way to treat those that do not."""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import anyio

from watchdog.errors import WatchdogError
from watchdog.model import Endpoint
from watchdog.transport.backoff import doubling
from watchdog.transport.pool import Pool
from watchdog.transport.shell import NoAnswer

# A machine may refuse us for its whole life, and each try is a line in its log.
LONGEST_WAIT = 15 * 60
# Enough to try each way in to a VM. Hundreds of machines that never answer must not hold a listing up for longer.
ROUND_SECONDS = 100


class _Failure(NamedTuple):
    """The latest of some failed logins in a row."""

    error: WatchdogError
    times: int
    retry_at: float


class LoginChecks:
    """Logs in to machines ahead of the probe, which then uses the same shells. Failures are retried ever less often."""

    def __init__(self, pool: Pool, first_wait: float) -> None:
        self._pool = pool
        self._first_wait = first_wait
        self._failures: dict[Endpoint, _Failure] = {}

    def is_in(self, endpoint: Endpoint) -> bool:
        """Whether we are logged in there now."""
        return endpoint not in self._failures and self._pool.is_connected(endpoint)

    def error(self, endpoint: Endpoint) -> WatchdogError | None:
        """Why the latest login failed, if it did."""
        failure = self._failures.get(endpoint)
        return failure.error if failure else None

    def forget(self, endpoint: Endpoint) -> None:
        """Has the next check try an endpoint whatever happened before."""
        self._failures.pop(endpoint, None)

    async def check(self, endpoints: Iterable[Endpoint]) -> None:
        """Tries those that we are not logged in to, unless they failed lately, and forgets all other endpoints."""
        wanted, now = set(endpoints), anyio.current_time()
        self._failures = {each: failure for each, failure in self._failures.items() if each in wanted}
        due = [each for each in wanted if not self.is_in(each) and self._retry_at(each) <= now]
        # A new machine is no part of the fleet until its listing ends, and a sweep may begin before that.
        self._pool.hold(due, 2 * ROUND_SECONDS)
        with anyio.move_on_after(ROUND_SECONDS):
            async with anyio.create_task_group() as tasks:
                for each in sorted(due, key=self._retry_at):
                    tasks.start_soon(self._try, each)

    def _retry_at(self, endpoint: Endpoint) -> float:
        failure = self._failures.get(endpoint)
        return failure.retry_at if failure else 0

    async def _try(self, endpoint: Endpoint) -> None:
        # This stands if the round ends first, and puts the endpoint at the head of the next.
        last = self._failures.setdefault(endpoint, _Failure(WatchdogError("SSH has not answered yet."), 0, 0))
        try:
            # A slow answer still came after a login. A request for no fields runs nothing.
            with contextlib.suppress(NoAnswer):
                await self._pool.ask(endpoint, "gpus", ["", "", "", ""])
        except WatchdogError as error:
            wait = doubling(self._first_wait, LONGEST_WAIT, last.times)
            self._failures[endpoint] = _Failure(error, last.times + 1, anyio.current_time() + wait)
        else:
            self.forget(endpoint)
