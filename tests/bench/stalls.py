"""Runs the command line, and keeps the event loop's longest turn, in seconds of CPU, in `~/stall`."""

import asyncio
import time
from pathlib import Path

from watchdog.cli.main import main

longest = 0.0
run_once = asyncio.BaseEventLoop._run_once


def timed(loop):
    global longest
    began = time.thread_time()
    run_once(loop)
    if (seconds := time.thread_time() - began) > longest:
        (Path.home() / "stall").write_text(str(longest := seconds))


if __name__ == "__main__":
    asyncio.BaseEventLoop._run_once = timed
    main()
