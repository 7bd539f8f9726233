"""Keeps Python's search for reference cycles from holding up the loops.

Left alone, it walks the whole fleet every few minutes, which takes over a second at 50,000 workloads. Here an
object is looked at while it is new, and after that only if memory has grown.
"""

import gc
import itertools
import sys

import anyio

_ALL_SECONDS = 600
_GROWTH = 1.25
# Python's own 700 is reached several times in each batch of samples.
_NEW_OBJECTS = 20_000


class GarbageCollector:
    """Outlasts reloads, so that frequent ones cannot put off the look at old objects."""

    def __init__(self) -> None:
        gc.set_threshold(_NEW_OBJECTS)
        gc.freeze()
        self._size = sys.getallocatedblocks()
        self._seconds = itertools.count(1)

    async def run(self) -> None:
        while True:
            await anyio.sleep(1)
            all_due = next(self._seconds) % _ALL_SECONDS == 0
            if has_grown := all_due and sys.getallocatedblocks() > _GROWTH * self._size:
                gc.unfreeze()
            gc.collect()
            gc.freeze()
            if has_grown:
                self._size = sys.getallocatedblocks()
