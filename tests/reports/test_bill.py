import csv
import json
import time
from contextlib import aclosing

import pytest

from watchdog.model import Moment, Workload
from watchdog.store.database import Database
from watchdog.store.history import History
from watchdog.store.write_buffer import WriteBuffer


@pytest.fixture
async def report(world, daemons):
    world.configure()
    hours = [
        # name, owner, GPUs, price, idle GPUs, days ago
        ("train", "ml", 8, 80, 8, 1),
        ("train", "ml", 8, 80, 2, 2),
        ("train", "ml", 8, 80, None, 3),
        ("train", "ml", 8, 80, 8, 20),
        ("=cmd();+1", "ml", 4, None, 4, 1),
        ("busy", None, 1, 2, 0, 1),
    ]
    async with aclosing(await Database.open(world.state_dir)) as database:
        history = History(writes := WriteBuffer(database))
        for name, owner, count, price, idle, days in hours:
            workload = Workload(
                f"{name}:{days}", name, "gcp", name, owner=owner, gpu_count=count, usd_per_hour=price
            )
            now = Moment(time.time() - days * 86400, 0)
            history.add(workload, b"", now)
            history.count(workload, idle, 3600, now)
        history.flush()
        await writes.commit()
    return lambda *arguments: daemons.command("report", *arguments).stdout


def test_json_by_owner(report):
    bill = json.loads(report("--json", "--by", "owner"))
    assert [list(row.values()) for row in bill["rows"]] == [["ml", 28, 14, 8, 4, 100], [None, 1, 0, 0, 0, 0]]
    assert (
        bill["total"]["wasted_usd"],
        json.loads(report("--json", "--since", "30d"))["total"]["wasted_usd"],
    ) == (100, 180)


def test_the_table_shows_unpriced_hours_as_hours(report):
    lines = [" ".join(line.split()) for line in report().splitlines()]
    assert lines[1:5] == [
        "train gcp ml 24.0 10.0 8.0 $100",
        "=cmd();+1 gcp ml 4.0 4.0 0 4.0 GPU-h unpriced",
        "busy gcp - 1.0 0 0 $0.00",
        "Total 29.0 14.0 8.0 $100 + 4.0 GPU-h unpriced",
    ]


def test_no_csv_cell_is_a_formula(report):
    assert list(csv.reader(report("--csv").splitlines()))[2] == [
        "'=cmd();'+1",
        "gcp",
        "ml",
        "4",
        "4",
        "0",
        "4",
        "",
        "",
    ]
