"""The queue for `ssh -G` at the start of a large fleet, in virtual time."""

import asyncio

import pytest

from tests.simulation.virtual_time import VirtualLoop
from watchdog import blocking
from watchdog.model import SshOptions
from watchdog.transport import local, ssh_files
from watchdog.transport.ssh_keywords import KeywordReader
from watchdog.transport.stream import Unreachable

SSH = SshOptions(config_file="config", timeout=10)
HOSTS = [f"node{number}" for number in range(3200)]


@pytest.fixture
def ask_all(monkeypatch):
    """Returns each host's answer from an ssh that takes this long, and the time that all took."""

    def ask_all(seconds):
        async def ssh(argv, *_):
            await asyncio.sleep(0 if argv[-1] == "localhost" else seconds)
            return local.Finished(0, f"hostname {argv[-1]}\n", "")

        async def run():
            reader, loop = KeywordReader(), asyncio.get_running_loop()
            began = loop.time()
            answers = await asyncio.gather(
                *(reader.read(each, SSH) for each in HOSTS), return_exceptions=True
            )
            return answers, loop.time() - began

        monkeypatch.setattr(local, "run", ssh)
        monkeypatch.setattr(ssh_files, "read", lambda *_: asyncio.sleep(0, b""))
        monkeypatch.setattr(blocking, "call", lambda *_: asyncio.sleep(0, "ssh"))
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(run())

    return ask_all


def test_a_long_queue_that_moves_is_no_timeout(ask_all):
    answers, seconds = ask_all(1)
    assert [each.one("hostname") for each in answers] == HOSTS
    assert seconds > 5 * SSH.timeout


def test_a_queue_that_stands_still_fails_every_host_soon(ask_all):
    answers, seconds = ask_all(3600)
    assert all(isinstance(each, Unreachable) and "Match exec" in str(each) for each in answers)
    assert seconds <= 2 * SSH.timeout
