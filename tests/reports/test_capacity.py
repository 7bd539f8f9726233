from contextlib import aclosing

from tests.support.timeline import HOUR, START, gpus
from watchdog.model import Moment, Placed, WaitingJob
from watchdog.reports.capacity import by_hour
from watchdog.store.database import Database
from watchdog.store.history import History
from watchdog.store.reader import StateReader
from watchdog.store.write_buffer import WriteBuffer


async def test_each_hour_is_averaged_over_the_days_on_which_it_was_seen(tmp_path):
    job = gpus(8, owner="ml", labels={"cluster": "lab"}, placement=(Placed("n", 8),))
    async with aclosing(await Database.open(tmp_path)) as database:
        history = History(writes := WriteBuffer(database))
        for hour in range(25):
            now = Moment((START // HOUR + hour) * HOUR, hour * HOUR)
            history.add(job, b"", now)
            history.count(job, (), HOUR, now)
        history.count_queue("lab", [WaitingJob("nightly", "ci", 2, None)] * 2, HOUR, Moment(now.epoch - 1, 0))
        history.flush()
        await writes.commit()
    with StateReader(tmp_path) as reader:
        rows = by_hour(reader, 0, None)
    assert [(row["mean_gpus"], row["peak_gpus"]) for row in rows] == [(8, 8)] * 24
    assert [
        (r["mean_waiting"], r["peak_waiting"], r["waiting_owners"]) for r in rows if r["peak_waiting"]
    ] == [(2, 4, {"ci": 2})]
