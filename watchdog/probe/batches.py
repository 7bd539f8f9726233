"""Hands on many things in batches: large enough to be cheap, and small enough to keep the other loops turning."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import islice
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")
Pause = Callable[[], Awaitable[None]]
"""Lets the other loops run."""

# Judging and staging this many takes some 30 ms at most.
SIZE = 50
_GATHER_SECONDS = 0.1


async def in_batches(items: Iterable[T], pause: Pause) -> AsyncIterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, SIZE)):
        yield batch
        if len(batch) == SIZE:
            await pause()


class Arrivals(Generic[T]):
    """Gathers a known number of things that arrive one by one.

    Reading and judging a reply by itself takes twice the CPU that it takes among others, as the processor's
    caches have gone cold since the last.
    """

    def __init__(self, expected: int) -> None:
        self._missing = expected
        self._waiting: list[T] = []
        self._some = anyio.Event()
        self._all = anyio.Event()

    def add(self, item: T) -> None:
        self._waiting.append(item)
        self._missing -= 1
        if len(self._waiting) == 1:
            self._some.set()
        if not self._missing:
            self._all.set()

    async def batches(self, pause: Pause) -> AsyncIterator[list[T]]:
        """Ends once all have come. None waits more than a tenth of a second for others."""
        while self._missing or self._waiting:
            await self._some.wait()
            with anyio.move_on_after(_GATHER_SECONDS):
                await self._all.wait()
            arrived, self._waiting, self._some = self._waiting, [], anyio.Event()
            async for batch in in_batches(arrived, pause):
                yield batch
