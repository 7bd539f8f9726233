"""Runs the command line, and adds a line to `~/stalls` whenever the event loop misses its heartbeat.

A line has the time, and the seconds of CPU that the process used meanwhile. So a worker thread that keeps the
interpreter to itself counts, and other load on the machine does not.
"""

import asyncio
import time
from pathlib import Path

from watchdog.cli.main import main

run_forever = asyncio.BaseEventLoop.run_forever


def beat(loop, before):
    if (seconds := time.process_time() - before) > 0.05:
        with (Path.home() / "stalls").open("a") as file:
            print(time.time(), seconds, file=file)
    loop.call_later(0.02, beat, loop, time.process_time())


def with_heartbeat(loop):
    beat(loop, time.process_time())
    run_forever(loop)


if __name__ == "__main__":
    asyncio.BaseEventLoop.run_forever = with_heartbeat
    main()
