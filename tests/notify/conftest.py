from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace

import anyio
import pytest

from tests.notify.rig import STEPS
from tests.notify.servers import Alertmanager, MailServer, Receiver, Sink, Slack
from tests.support.timeline import gpus
from tests.support.waiting import eventually
from watchdog import clock
from watchdog.config.secrets import SECRET_VARIABLES
from watchdog.demo.world import CHAT, toml
from watchdog.destinations.spec import DestinationContext
from watchdog.destinations.telegram.sender import TelegramSender
from watchdog.model import Alert, Kind
from watchdog.notify.dispatcher import Dispatcher
from watchdog.plugins import load_config
from watchdog.store.database import Database
from watchdog.store.store import Store


class Post:
    """A running dispatcher for Telegram, with its outbox."""

    def __init__(self, store, dispatcher):
        self.store, self.dispatcher = store, dispatcher

    @property
    def pending(self):
        return self.store.outbox.pending()

    async def add(self, *names, kind=Kind.ADVISORY, chat=None, thread=None, price=10, **more):
        routing = {key: value for key, value in (("chat_id", chat), ("message_thread_id", thread)) if value}
        for name in names:
            subject = replace(gpus(1).as_subject(), id=name, lineage=name, name=name, usd_per_hour=price)
            if " " in name:
                subject = replace(subject, name=name.split()[0], provider_id=name.split()[1])
            usual = {"time": clock.now().epoch, "subject": subject} | STEPS[kind]
            self.store.outbox.add(Alert(**usual | more), {"telegram": routing})
        await self.store.writes.commit()

    async def drained(self, but=0):
        await eventually(lambda: len(self.pending) == but)

    async def all_held_up(self):
        await eventually(lambda: all(each.progress.held_up for each in self.pending))


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("watchdog.notify.dispatcher.RETRYABLE_WAITS", (0.01, 0.05))
    monkeypatch.setattr("watchdog.notify.dispatcher.MISCONFIGURED_WAITS", (0.1, 0.1))
    for name in (
        "slack.sender.POST_GAP",
        "slack.sender.EDIT_GAP",
        "email.sender.GAP",
        "alertmanager.sender.GAP",
    ):
        monkeypatch.setattr(f"watchdog.destinations.{name}_SECONDS", 0.01)
    for name in SECRET_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def receiver(tmp_path):
    with Receiver() as receiver:
        (tmp_path / "secret").write_text(receiver.secret)
        receiver.table = {"url": receiver.address, "secret_file": tmp_path / "secret"}
        yield receiver
    assert receiver.violations == []


@pytest.fixture
def slack(tmp_path):
    with Slack() as slack:
        (tmp_path / "token").write_text(slack.token)
        slack.bot = {"token_file": tmp_path / "token", "channel": "#gpus", "api_url": slack.url}
        yield slack
    assert slack.violations == []


@pytest.fixture
def mail(tmp_path):
    with MailServer(tmp_path) as server:
        yield server


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def alertmanager(tmp_path, sink):
    with Alertmanager(tmp_path / "alertmanager", sink) as server:
        yield server


@pytest.fixture
def configure(tmp_path):
    def configure(**keys):
        keys = {"state_dir": tmp_path / "state", "sample_every": "100ms"} | keys
        path = tmp_path / "config.toml"
        path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()), encoding="utf-8")
        return load_config(path, destinations=True)

    return configure


@pytest.fixture
def post(world, monkeypatch):
    @asynccontextmanager
    async def post(default=CHAT, others=(), token=None, silenced=(), **telegram_keys):
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token or world.telegram.token)
        rules = [{"match": {"name": str(chat)}, "chat_id": chat} for chat in others]
        config = load_config(
            world.configure(telegram=world.telegram_table(chat_id=default, **telegram_keys), rule=rules)
        )
        async with (
            aclosing(await Database.open(world.state_dir)) as database,
            AsyncExitStack() as stack,
            anyio.create_task_group() as tasks,
        ):
            [table], (store, _, _) = config.destinations, await Store.load(database)
            sender = TelegramSender(table, DestinationContext(config, store, stack, {}))
            dispatcher = Dispatcher(
                table, sender, store.outbox, 0.1, lambda subject: subject.name in silenced
            )
            tasks.start_soon(dispatcher.run)
            yield Post(store, dispatcher)
            await store.writes.commit()
            tasks.cancel_scope.cancel()

    return post
