import asyncio
from types import SimpleNamespace

from tests.simulation.virtual_time import VirtualLoop
from watchdog.store.write_buffer import WriteBuffer


def test_an_alert_is_committed_promptly_after_a_commit_from_elsewhere():
    database = SimpleNamespace(unsaved=None, write=lambda _: asyncio.sleep(0))

    async def run():
        writes, done, loop = WriteBuffer(database), asyncio.Event(), asyncio.get_running_loop()
        writes.max_delay = 1
        task = asyncio.create_task(writes.run())
        writes.stage("sample", "SELECT 1")
        await asyncio.sleep(0.1)
        await writes.commit()
        writes.stage("alert", "SELECT 2")
        writes.after_commit(done.set)
        began = loop.time()
        await done.wait()
        task.cancel()
        return loop.time() - began

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        assert runner.run(run()) < 0.2
