"""Files whose read never returns, as on a dead NFS mount. A FIFO that nobody writes to stands for one."""

import os
import socket
import threading
from dataclasses import replace

import anyio
import pytest

from tests.support.daemon import QUICK
from tests.support.sampling import endpoint, on, prepend, probe, sweep
from tests.support.sshd import descendants
from tests.support.waiting import eventually

QUICKLY = {"timeout": 2}


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "stuck")
    return tmp_path / "stuck"


@pytest.mark.parametrize(
    "keyword", ["UserKnownHostsFile", "IdentityFile", "CertificateFile", "RevokedHostKeys"]
)
async def test_the_sample_fails_and_names_the_file_until_it_is_back(network, pool, fifo, keyword):
    network.add("a", 1)
    prepend(network, f"{keyword} {fifo}")
    host = endpoint(network, "a", QUICKLY)
    assert f"{fifo} on the control host could not be read within 2 s" in await probe(pool, host)
    fifo.unlink()
    fifo.touch()
    assert await probe(pool, host) == [1]


@pytest.mark.parametrize("key", ["config_file", "known_hosts", "key_file"])
async def test_fifty_hosts_cost_one_thread_and_hold_up_nothing_else(network, pool, fifo, key):
    network.add("a", 1)
    healthy = endpoint(network, "a")
    options = replace(healthy.ssh, timeout=5, **{key: str(fifo)})
    stuck = [on(replace(healthy, name=f"host{n}", ssh=options)) for n in range(50)]
    before = set(threading.enumerate())
    for _ in range(2):
        *samples, good = await sweep(pool, *stuck, on(healthy))
        assert ({str(fifo) in sample.problem for sample in samples}, good.problem) == ({True}, None)
    assert anyio.to_thread.current_default_thread_limiter().borrowed_tokens == 0
    await eventually(lambda: sum("_run" in each.name for each in set(threading.enumerate()) - before) == 1)


@pytest.mark.parametrize("line", ["Include {}", 'Match exec "cat {}"', "KnownHostsCommand /bin/cat {}"])
async def test_a_program_that_hangs_is_ended(network, pool, fifo, line):
    network.add("a", 1)
    prepend(network, line.format(fifo))
    before = set(descendants(os.getpid()))
    assert "within 2 s" in await probe(pool, endpoint(network, "a", QUICKLY))
    await eventually(lambda: set(descendants(os.getpid())) <= before)
    with pytest.raises(OSError, match="No such device"):  # Nothing is left reading it.
        os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)


async def test_an_agent_that_hangs_is_done_without(network, pool, tmp_path, monkeypatch):
    network.add("a", 1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind("agent")
        agent.listen()
        assert await probe(pool, endpoint(network, "a", QUICKLY)) == [1]


@pytest.mark.parametrize("key", ["config_file", "known_hosts", "key_file"])
def test_the_daemon_starts_says_why_and_ends_and_so_does_scan(world, daemons, fifo, key):
    port = world.network.add("lab", 0).port
    world.configure(
        **QUICK, host=[{"name": "lab", "address": f"127.0.0.1:{port}", "ssh": {key: fifo, "timeout": "1s"}}]
    )
    daemons.start()
    daemons.until(lambda: f"{fifo} on the control host" in str(daemons.fleet().get("lab")))
    daemons.stop()
    assert "could not be read within 1 s" in " ".join(daemons.command("scan").stdout.split())
