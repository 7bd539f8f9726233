"""Watches this machine's real GPU under each load, and writes down the probe's replies and the messages.

    python -m tests.gpu.record FILE [LOAD...]

The card must be otherwise unused. The SSH server and Telegram are stand-ins on loopback.
"""

import asyncio
import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemon import Daemons
from tests.support.pins import MemoryPins
from tests.support.sampling import endpoint
from tests.support.standins.world import World
from watchdog.probe.nvidia_smi import FIELDS
from watchdog.transport.pool import Pool

# The seconds for which each is watched.
LOADS = {
    "empty": 12,
    "loaded": 12,
    "one_core": 12,
    "checkpoint": 12,
    "training": 12,
    "serving": 12,
    "small_model": 12,
    "small_graph": 12,
    "small_convolution": 12,
    "small_recurrent": 12,
    "spinning": 12,
    "spinning_everywhere": 12,
    "stuck_collective": 24,
}
POLICY = {"advisory_after": "6s", "escalation_after": 0, "hang_after": "6s"}


@contextlib.contextmanager
def running(load, folder):
    if load == "empty":
        yield
        return
    command = [sys.executable, Path(__file__).with_name("loads.py"), load]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            if not (select.select([process.stdout], [], [], 60)[0] and process.stdout.readline()):
                raise ChildProcessError(f"{load} did not get under way")
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


async def replies(world, seconds):
    pool, found = Pool(MemoryPins(), first_wait=0), []
    with contextlib.closing(pool):
        for _ in range(seconds):
            due = time.monotonic() + 1
            arguments = [",".join(FIELDS), "cards", "more", ""]
            found.append(await pool.ask(endpoint(world.network, "gpu"), "gpus", arguments))
            await asyncio.sleep(due - time.monotonic())
    return found


def watch(load, folder):
    with World(folder) as world, running(load, folder):
        # As in an SSH login, the probe has to find nvidia-smi and its library by itself.
        world.network.add("gpu").environment["PATH"] = "/usr/bin:/bin"
        world.configure(sample_every="1s", policy=POLICY, host=[{"name": "gpu", "usd_per_hour": 3}])
        with Daemons(world) as daemons:
            daemons.start()
            found = asyncio.run(replies(world, LOADS[load]))
            print(daemons.command("status").stdout, *(m.text for m in world.telegram.messages), sep="\n")
            return found


def anonymous(record):
    """Leaves out what names this machine: its ids, its cgroups, and the folder that holds Python."""
    record = {name: text for name, text in record.items() if name != "cgroup"}
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "0" * 8, json.dumps(record))
    return text.replace(str(Path(sys.executable).parent), "/venv/bin")


def main(file, *loads):
    with Path(file).open("w") as out:
        for load in loads or LOADS:
            print(f"\n== {load} {time.strftime('%T')}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                try:
                    found = watch(load, Path(folder))
                except ChildProcessError as error:
                    print(error)
                    continue
            print(*map(anonymous, [{"load": load}, *found]), sep="\n", file=out, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
