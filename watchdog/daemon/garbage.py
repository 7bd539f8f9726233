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
_SECONDS_BETWEEN_FULL_SEARCHES = 600
_GROWTH_FOR_FULL_SEARCH = 1.25
_GROWTH_FOR_SMALL_FLEET = 1.05
# Python's own 700 is reached several times in each batch of samples.
_NEW_OBJECTS_PER_SEARCH = 20_000


class GarbageCollector:
    """Decides when Python searches for garbage. Only a full search takes in the objects that `gc.freeze` set aside.

    It outlasts reloads, so that frequent ones cannot put off a full search.
    """

    def __init__(self, fleet: Sized) -> None:
        gc.set_threshold(_NEW_OBJECTS_PER_SEARCH)
        gc.freeze()
        self._fleet = fleet
        self._blocks_after_full_search = self._blocks_after_search = sys.getallocatedblocks()
        self._full_search_due = anyio.current_time() + _SECONDS_BETWEEN_FULL_SEARCHES

    async def run(self) -> None:
        while True:
            if is_large := len(self._fleet) >= LARGE_FLEET:
                gc.collect()
                gc.freeze()
            elif sys.getallocatedblocks() > _GROWTH_FOR_SMALL_FLEET * self._blocks_after_search:
                gc.collect()
                self._blocks_after_search = sys.getallocatedblocks()
            if anyio.current_time() >= self._full_search_due:
                self._full_search_due = anyio.current_time() + _SECONDS_BETWEEN_FULL_SEARCHES
                self._collect_all_if_grown()
            await anyio.sleep(1 if is_large else 5)

    def _collect_all_if_grown(self) -> None:
        if sys.getallocatedblocks() > _GROWTH_FOR_FULL_SEARCH * self._blocks_after_full_search:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._blocks_after_full_search = self._blocks_after_search = sys.getallocatedblocks()
