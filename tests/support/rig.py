"""The daemon's engine and store in virtual time, with no process and no sleep."""

from contextlib import aclosing, asynccontextmanager

from tests.support.timeline import MINUTE, START, card
from watchdog import clock
from watchdog.daemon.driver import Driver
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.model import Listing, Moment, Sample, Workload
from watchdog.policy.thresholds import Layer, Rulebook
from watchdog.store.forms.alerts import ALERT
from watchdog.store.recovery import open_or_recover
from watchdog.store.store import Store
from watchdog.wording.alerts import word
from watchdog.wording.message import plain_text


def workload(name, lane, gpus=1, **more):
    return Workload(
        f"{lane}:{name}:{more.get('started')}", f"{lane}:{name}", lane, name, gpu_count=gpus, **more
    )


def reading(*utilisation, first=0):
    return Sample(tuple(card(first + n, util) for n, util in enumerate(utilisation)))


class Rig:
    def __init__(self, database):
        self.database = database
        self.minute = 0

    def now(self):
        return Moment(START + self.minute * MINUTE, self.minute * MINUTE, "boot")

    async def start(self, *sources, **thresholds):
        """Starts from what is in the database, as a new daemon would."""
        store, records, _ = await Store.load(self.database)
        self.driver = Driver(Engine(records), store)
        self.configure(*sources, **thresholds)

    def configure(self, *sources, **thresholds):
        self.driver.configure(events.Configured(Rulebook([Layer("test", thresholds)]), sources), [])

    async def play(self, minutes, listings, samples=(), then=()):
        """Each minute: the listings by source, the samples by workload, more events, and a tick."""
        for _ in range(minutes):
            for source, listing in listings.items():
                self.driver.take(
                    events.Listed(source.key, listing if isinstance(listing, Listing) else Listing(listing))
                )
            for each, sample in samples:
                self.driver.take(events.Sampled({each.id: sample}))
            for event in (*then, events.Tick()):
                self.driver.take(event)
            self.driver.store.metadata.set("swept", {"epoch": self.now().epoch, "every": MINUTE})
            self.minute += 1
        await self.driver.store.writes.commit()

    async def alerts(self):
        await self.driver.store.writes.commit()
        return [
            ALERT.load(text) for (text,) in await self.database.rows("SELECT alert FROM alerts ORDER BY id")
        ]

    async def told(self):
        return [(alert.subject.name, str(alert.kind)) for alert in await self.alerts()]

    async def texts(self):
        return [plain_text(word(alert)) for alert in await self.alerts()]


@asynccontextmanager
async def open_rig(folder, monkeypatch):
    database = await open_or_recover(folder)
    async with aclosing(database):
        rig = Rig(database)
        monkeypatch.setattr(clock, "now", rig.now)
        yield rig
