from contextlib import AsyncExitStack

import pytest

from watchdog.collector.sources import open_sources
from watchdog.lanes.spec import LaneContext
from watchdog.plugins import load_config


@pytest.fixture
async def lane(world, pool, monkeypatch):
    """Builds the one lane of a config, as the daemon would."""
    monkeypatch.setenv("RUNPOD_API_KEY", world.runpod.key)
    async with AsyncExitStack() as stack:

        async def lane(**keys):
            [source] = open_sources(
                LaneContext(load_config(world.configure(**keys), lanes=True), pool, stack)
            )
            return source

        yield lane
