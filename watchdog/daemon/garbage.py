"""Keeps Python's search for reference cycles from holding up the loops.

Left alone, it walks a fleet of 50,000 every few minutes, which takes over a second. Here an object of a large
fleet is looked at while it is new, and after that only if memory has grown.
"""

import gc
import sys
from collections.abc import Sized

import anyio

# Up to here Python's own searches are short, and cost less than ours.
LARGE_FLEET = 3000
_ALL_SECONDS = 600
_GROWTH = 1.25
# Python's own 700 is reached several times in each batch of samples.
_NEW_OBJECTS = 20_000


class GarbageCollector:
    """Outlasts reloads, so that frequent ones cannot put off the look at old objects."""

    def __init__(self, fleet: Sized) -> None:
        gc.set_threshold(_NEW_OBJECTS)
        gc.freeze()
        self._fleet = fleet
        self._size = sys.getallocatedblocks()
        self._all_due = anyio.current_time() + _ALL_SECONDS

    async def run(self) -> None:
        while True:
            if len(self._fleet) >= LARGE_FLEET:
                gc.collect()
                gc.freeze()
            if anyio.current_time() >= self._all_due:
                self._all_due = anyio.current_time() + _ALL_SECONDS
                self._collect_all_if_grown()
            await anyio.sleep(1 if len(self._fleet) >= LARGE_FLEET else 5)

    def _collect_all_if_grown(self) -> None:
        if sys.getallocatedblocks() > _GROWTH * self._size:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._size = sys.getallocatedblocks()
