import asyncio
import gc
import sys
import weakref

import pytest

from tests.simulation.virtual_time import VirtualLoop
from watchdog.daemon.garbage import LARGE_FLEET, GarbageCollector


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def steady_memory_and_restored_gc(monkeypatch):
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: 1000)
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def beside_collector(fleet_size, scenario):
    async def run():
        task = asyncio.create_task(GarbageCollector(range(fleet_size)).run())
        await scenario()
        task.cancel()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(run())


def test_young_garbage_goes_at_once_and_old_garbage_when_memory_has_grown(monkeypatch):
    async def run():
        kept = Cycle()
        old, young = weakref.ref(kept), weakref.ref(Cycle())
        await asyncio.sleep(1.5)
        del kept
        assert young() is None
        await asyncio.sleep(1300)
        assert old() is not None
        monkeypatch.setattr(sys, "getallocatedblocks", lambda: 1300)
        await asyncio.sleep(600)
        assert old() is None

    beside_collector(LARGE_FLEET, run)


def test_old_garbage_of_a_small_fleet_goes_after_a_little_growth(monkeypatch):
    async def run():
        kept = Cycle()
        old = weakref.ref(kept)
        gc.collect()
        del kept
        await asyncio.sleep(1300)
        assert old() is not None
        monkeypatch.setattr(sys, "getallocatedblocks", lambda: 1060)
        await asyncio.sleep(6)
        assert old() is None

    beside_collector(50, run)
