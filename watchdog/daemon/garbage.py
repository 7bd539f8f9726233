"""Keeps Python's search for reference cycles from holding up the loops.

Left alone, it walks a fleet of 50,000 every few minutes, which takes over a second. Here an object of a large
fleet is looked at while it is new, and after that only if memory has grown. A small fleet is walked after a
little growth, which frees the SSH connections of machines that have gone.
"""

import gc
import sys
from collections.abc import Sized

import anyio

# Up to here a walk of the whole fleet is short, and costs less than a look every second.
LARGE_FLEET = 3000
_ALL_SECONDS = 600
_GROWTH = 1.25
_LITTLE_GROWTH = 1.05
# Python's own 700 is reached several times in each batch of samples.
_NEW_OBJECTS = 20_000


class GarbageCollector:
    """Outlasts reloads, so that frequent ones cannot put off the look at old objects."""

    def __init__(self, fleet: Sized) -> None:
        gc.set_threshold(_NEW_OBJECTS)
        gc.freeze()
        self._fleet = fleet
        self._size_after_all = self._size_after_any = sys.getallocatedblocks()
        self._all_due = anyio.current_time() + _ALL_SECONDS

    async def run(self) -> None:
        while True:
            if is_large := len(self._fleet) >= LARGE_FLEET:
                gc.collect()
                gc.freeze()
            elif sys.getallocatedblocks() > _LITTLE_GROWTH * self._size_after_any:
                gc.collect()
                self._size_after_any = sys.getallocatedblocks()
            if anyio.current_time() >= self._all_due:
                self._all_due = anyio.current_time() + _ALL_SECONDS
                self._collect_all_if_grown()
            await anyio.sleep(1 if is_large else 5)

    def _collect_all_if_grown(self) -> None:
        if sys.getallocatedblocks() > _GROWTH * self._size_after_all:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._size_after_all = self._size_after_any = sys.getallocatedblocks()
