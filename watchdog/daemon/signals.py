"""Turns signals into two requests: to end, which comes first, and to reload, of which a burst counts as one."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import anyio

T = TypeVar("T")

# A reload cuts listings short, so each set-up first gets up to this long to finish one round of them.
# That doubles for as long as it proves too little.
_FIRST_GRACE = 10.0
_LEAST_SECONDS_BETWEEN = 1.0


class Signals:
    """What the operator has asked for."""

    def __init__(self, received: AsyncIterator[signal.Signals]) -> None:
        self._received = received
        self._reload = anyio.Event()
        self._is_ending = False
        self._grace = _FIRST_GRACE
        self._not_before = 0.0

    async def unless_ending(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Returns the result of some work, or `None` as soon as the daemon is told to end."""
        result = None

        async def listen() -> None:
            while await anext(self._received) == signal.SIGHUP:
                self._reload.set()
            self._is_ending = True
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            result = await work()
            tasks.cancel_scope.cancel()
        return None if self._is_ending else result

    async def next_reload(self, first_round: Callable[[], Awaitable[None]]) -> None:
        """Returns when it is time to reload. `first_round` returns once the present set-up has done some work."""
        await self._reload.wait()
        with anyio.move_on_after(self._grace) as waited:
            await first_round()
        self._grace = 2 * self._grace if waited.cancelled_caught else _FIRST_GRACE
        await anyio.sleep_until(self._not_before)
        self._reload, self._not_before = anyio.Event(), anyio.current_time() + _LEAST_SECONDS_BETWEEN
