"""Makes up the demo fleet's last two weeks, so that its page has a history to show."""

import random
import time
from contextlib import aclosing
from pathlib import Path

from watchdog.model import Moment, Workload
from watchdog.policy.waste import Cause, Waste
from watchdog.store.database import Database
from watchdog.store.history import History
from watchdog.store.write_buffer import WriteBuffer

_DAYS = 15
# Name, lane, owner, GPUs, dollars an hour, and how it wastes them.
_JOBS: tuple[tuple[str, str, str, int, float, Cause], ...] = (
    ("pretrain-7b", "gcp", "research", 8, 88.49, "idle"),
    ("sweep-lr", "gcp", "research", 4, 14.69, "partial"),
    ("segmenter", "runpod", "vision", 4, 15.96, "hung"),
    ("dev-box", "runpod", "vision", 2, 7.98, "idle"),
    ("embeddings", "gcp", "search", 8, 29.39, "low-use"),
    ("nightly-eval", "runpod", "platform", 1, 3.99, "crash-loop"),
)


async def record(state_dir: Path) -> None:
    dice, now = random.Random(1), time.time()
    async with aclosing(await Database.open(state_dir)) as database:
        history = History(writes := WriteBuffer(database))
        for days_ago in range(_DAYS, -1, -1):
            end = Moment(now - days_ago * 86400, 0)
            for name, lane, owner, gpus, price, cause in _JOBS:
                run = Workload(
                    f"{name}:{days_ago}", name, lane, name, owner=owner, gpu_count=gpus, usd_per_hour=price
                )
                seconds = dice.uniform(8, 24) * 3600
                wasted = seconds * dice.uniform(0.05, 0.35 + days_ago / 50)
                history.describe(run)
                history.count(
                    run, [Waste(cause, gpus / 2 if cause == "partial" else gpus, wasted)], seconds, end
                )
                history.end(run.id, end)
        history.flush()
        await writes.commit()
