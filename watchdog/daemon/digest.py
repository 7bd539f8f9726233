"""The loop that raises a destination's daily or weekly summary, which then goes through the outbox like any alert."""

import anyio

from watchdog import clock
from watchdog.config.schema import AudienceTable
from watchdog.daemon.driver import Driver
from watchdog.daemon.watch import Watch
from watchdog.engine.events import Announced
from watchdog.model.facts import Digest
from watchdog.notify.digest import PERIOD_SECONDS, last_due
from watchdog.reports import bill
from watchdog.store.reader import StateReader
from watchdog.store.schema import StoreError


async def send_digests(table: AudienceTable, driver: Driver, watch: Watch) -> None:
    assert table.digest
    store, seconds, key = driver.store, PERIOD_SECONDS[table.digest], f"last digest of {table.title}"

    def read(now: float, storage: tuple[tuple[str, float], ...]) -> Digest:
        try:
            with StateReader(store.writes.database.path.parent) as reader:
                return Digest(bill.summary(reader, seconds, now), None, storage)
        except StoreError as error:
            return Digest(None, str(error), storage)

    await watch.swept.wait()
    while True:
        now, sent = clock.now().epoch, store.metadata.get(key, 0.0)
        if sent < last_due(table, now):
            if sent:
                await store.history.flush_in_turns()
                await store.writes.commit()
                storage = tuple(
                    each for listing in driver.engine.listings.values() for each in listing.storage
                )
                driver.take(Announced(await anyio.to_thread.run_sync(read, now, storage)), only=table.title)
            store.metadata.set(key, now)
        await anyio.sleep(min(60, watch.interval))
