"""The daily or weekly bill, sent through the outbox like any alert."""

from collections.abc import Callable
from datetime import datetime, timedelta

import anyio

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.schema import TelegramTable
from watchdog.daemon.watch import Core, Watch
from watchdog.model import Alert, Kind, Workload
from watchdog.reports import bill
from watchdog.store.ledger import fact
from watchdog.store.peek import Peek
from watchdog.store.schema import StoreError
from watchdog.text import count, dollars

_DAYS = {"daily": 1, "weekly": 7}
_MOST_STOPPED = 5


def last_due(table: TelegramTable, now: float) -> float:
    """The latest time at which a digest was to go out. A weekly one goes on Mondays."""
    local = datetime.fromtimestamp(now, table.zone)
    due = datetime.combine(local.date(), table.digest_at, table.zone)
    while due.timestamp() > now or (table.digest == "weekly" and due.weekday()):
        due -= timedelta(days=1)
    return due.timestamp()


async def send_digests(config: Config, core: Core, watch: Watch, on_alert: Callable[[Alert], None]) -> None:
    table = config.settings.telegram
    assert table and table.digest
    seconds = _DAYS[table.digest] * 86400

    def read(now: float) -> list[str]:
        try:
            with Peek(config.settings.state_dir) as peek:
                return bill.in_brief(peek, seconds, now)
        except StoreError as error:
            return ["There is no digest this time", str(error)]

    sent = await fact(core.ledger.database, "last digest")
    await watch.swept.wait()
    while True:
        now = clock.now().epoch
        if sent is not None and sent < last_due(table, now):
            core.history.flush()
            await core.ledger.commit()
            lines = [*await anyio.to_thread.run_sync(read, now), *_storage(watch.stopped())]
            subject = Workload("digest", "digest", "", f"{table.digest} digest", collective=True)
            on_alert(Alert(Kind.DIGEST, False, now, subject, topic="digest", since=now, lines=tuple(lines)))
        if sent is None or sent < last_due(table, now):
            core.ledger.set_fact("last digest", sent := now)
        await anyio.sleep(min(60, watch.interval))


def _storage(stopped: list[tuple[str, float]]) -> list[str]:
    if not stopped:
        return []
    total, dearest = (
        sum(cost for _, cost in stopped),
        sorted(stopped, key=lambda pod: -pod[1])[:_MOST_STOPPED],
    )
    heading = f"Storage of {count(len(stopped), 'stopped pod')}: about {dollars(total)} a month"
    return [heading, *(f"• {name}: {dollars(cost)}" for name, cost in dearest)]
