"""Spaces out the requests to a service."""

import math

import anyio


class Pace:
    """Keeps a least time between one turn and the next."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = -math.inf

    async def ready(self) -> None:
        """Returns when a turn could be taken without waiting."""
        await anyio.sleep_until(self._next)

    async def take_turn(self) -> None:
        turn = max(self._next, anyio.current_time())
        self._next = turn + self._seconds
        await anyio.sleep_until(turn)
