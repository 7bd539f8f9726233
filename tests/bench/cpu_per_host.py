"""The daemon's CPU for each host and sweep, beside two bare clients that take turns with it."""

import asyncio
import statistics
import time

import asyncssh

from tests.bench.rig import PORT, QUERY, addresses
from watchdog.daemon.watch import SWEEPS_PER_TOTAL

ROUNDS = 5
# The one that the daemon prefers.
CIPHER = "aes256-gcm@openssh.com"
CONTENDERS = ("pooled asyncssh, one exec", "a kept-open shell", "the whole daemon")


def measure(rig, number, show):
    hosts = addresses(number)
    # The two bare clients sweep between two sweeps of the daemon.
    with rig.on_one_core(), rig.daemon(hosts, max(3, number / 50)) as daemon:
        rounds = asyncio.run(_take_turns(rig, hosts, daemon))
        peak = daemon.megabytes("VmHWM")
    for name, costs in zip(CONTENDERS, zip(*rounds, strict=True), strict=True):
        show(f"{number} hosts, ms of CPU per probe: {name}", _spread(costs))
    show(f"{number} hosts, the daemon against one exec", _spread([ours / execs for execs, _, ours in rounds]))
    show(
        f"{number} hosts, the daemon against the shell", _spread([ours / shell for _, shell, ours in rounds])
    )
    show(f"{number} hosts, peak memory", f"{peak:.0f} MB")


def _spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


async def _by_exec(connection):
    assert (await connection.run(QUERY)).stdout.count("\n") == 8


async def _by_shell(shell):
    shell.stdin.write(f"{QUERY}; echo end\n")
    assert (await shell.stdout.readuntil("end\n")).count("\n") == 9


async def _cpu_of(probe, targets):
    before = time.thread_time()
    await asyncio.gather(*map(probe, targets))
    return time.thread_time() - before


async def _connect_all(rig, hosts):
    logins = asyncio.Semaphore(32)
    options = asyncssh.SSHClientConnectionOptions(
        config=[],
        client_keys=[rig.folder / "client"],
        known_hosts=asyncssh.read_known_hosts(str(rig.folder / "known_hosts")),
        encryption_algs=[CIPHER],
    )

    async def connect(host):
        async with logins:
            return await asyncssh.connect(host, PORT, options=options)

    return await asyncio.gather(*map(connect, hosts))


async def _take_turns(rig, hosts, daemon):
    """Returns each round's ms per probe. A round has as many sweeps as the daemon takes to save its totals."""

    async def next_sweep():
        count = len(daemon.sweeps)
        while len(daemon.sweeps) == count:
            await asyncio.sleep(0.05)
        return daemon.sweeps[-1]

    connections = await _connect_all(rig, hosts)
    shells = await asyncio.gather(*(each.create_process("sh") for each in connections))
    await _cpu_of(_by_shell, shells)
    while (last := await next_sweep()).get("busy", 0) + last.get("idle", 0) < len(hosts):
        pass
    rounds, last = [], await next_sweep()
    for _ in range(ROUNDS):
        first, execs, shell, before = last, 0, 0, len(daemon.sweeps)
        for _ in range(SWEEPS_PER_TOTAL):
            execs += await _cpu_of(_by_exec, connections)
            shell += await _cpu_of(_by_shell, shells)
            last = await next_sweep()
        ours = (last["cpu"] - first["cpu"]) * SWEEPS_PER_TOTAL / (len(daemon.sweeps) - before)
        rounds.append([1000 * each / SWEEPS_PER_TOTAL / len(hosts) for each in (execs, shell, ours)])
    for connection in connections:
        connection.close()
    await asyncio.gather(*(connection.wait_closed() for connection in connections))
    return rounds
