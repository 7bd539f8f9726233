from contextlib import AsyncExitStack

import pytest

from watchdog.config.load import load
from watchdog.daemon import sources


@pytest.fixture
async def lane(world, pool, monkeypatch):
    """Builds the one lane of a config, as the daemon would."""
    monkeypatch.setenv("RUNPOD_API_KEY", world.runpod.key)
    async with AsyncExitStack() as stack:

        async def lane(**keys):
            [source] = await sources.build(load(world.configure(**keys), lanes=True), pool, stack)
            return source

        yield lane
