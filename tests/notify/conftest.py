from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import anyio
import pytest

from tests.support.timeline import gpus
from tests.support.waiting import eventually
from watchdog import clock
from watchdog.config.load import load
from watchdog.demo.world import CHAT
from watchdog.model import Alert, Kind
from watchdog.notify.chats import Chats
from watchdog.notify.pace import Pace
from watchdog.notify.sender import Sender
from watchdog.notify.telegram import Telegram
from watchdog.store.database import Database
from watchdog.store.ledger import Ledger
from watchdog.store.outbox import Outbox


class Post:
    """A running sender, with its outbox."""

    def __init__(self, ledger, outbox, sender):
        self.ledger, self.outbox, self.sender = ledger, outbox, sender

    async def add(self, *names, chat=None, topic_id=None, price=10, **more):
        for name in names:
            workload = replace(gpus(1), id=name, lineage=name, name=name, usd_per_hour=price)
            if " " in name:
                workload = replace(workload, name=name.split()[0], provider_id=name.split()[1])
            usual = {"kind": Kind.ADVISORY, "loud": False, "time": clock.now().epoch, "workload": workload}
            self.outbox.add(Alert(**usual | more), chat, "", deliver=True, topic=topic_id)
        await self.ledger.commit()

    async def drained(self, but=0):
        await eventually(lambda: len(self.outbox.pending) == but)


@pytest.fixture
def post(world, monkeypatch):
    monkeypatch.setattr("watchdog.notify.sender.PASSING_WAITS", (0.01, 0.05))
    monkeypatch.setattr("watchdog.notify.sender.HELD_WAITS", (0.1, 0.1))

    @asynccontextmanager
    async def post(default=CHAT, others=(), token=None, silenced=(), **telegram_keys):
        rules = [{"match": {"name": str(chat)}, "chat_id": chat} for chat in others]
        config = load(
            world.configure(
                telegram=world.telegram_table(chat_id=default, **telegram_keys),
                rule=rules,
                sample_every="100ms",
            )
        )
        async with (
            aclosing(await Database.open(world.state_dir)) as database,
            aclosing(Telegram(world.telegram.url, token or world.telegram.token)) as telegram,
            anyio.create_task_group() as tasks,
        ):
            ledger = Ledger(database)
            outbox = await Outbox.load(ledger)
            chats = Chats(telegram, Pace(), ledger)
            await chats.load()
            sender = Sender(
                outbox, chats, config, lambda *_: None, lambda workload: workload.name in silenced
            )
            tasks.start_soon(sender.run)
            yield Post(ledger, outbox, sender)
            await ledger.commit()
            tasks.cancel_scope.cancel()

    return post
