"""The real routing, store and dispatchers, for the destinations of a config and with no fleet."""

from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace

import anyio

from tests.support.timeline import gpus
from tests.support.waiting import eventually
from watchdog import clock
from watchdog.destinations.registry import destination_specs
from watchdog.destinations.spec import DestinationContext
from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.model import Alert, Condition, Kind, Outcome, RunFiles, RunVerdict, Tier
from watchdog.model.facts import Idle, Resolved, RunEnded
from watchdog.notify import renames
from watchdog.notify.dispatcher import Dispatcher
from watchdog.notify.owners import UnreachableOwners
from watchdog.notify.routing import route
from watchdog.store.database import Database
from watchdog.store.store import Store

STEPS = {
    Kind.ADVISORY: {"facts": Idle()},
    Kind.ESCALATION: {"facts": Idle(), "tier": Tier.LOUD},
    Kind.REMINDER: {"facts": Idle(), "tier": Tier.REMINDER, "repeat": True},
    Kind.RESOLVED: {"facts": Resolved(Condition.IDLE, Outcome.WORKING)},
}


def alert(name, kind=Kind.ADVISORY, owner=None, about=None, **more):
    """`about` has more fields of its subject."""
    fields = {"id": name, "lineage": name, "name": name, "owner": owner, "usd_per_hour": 10} | (about or {})
    subject = replace(gpus(1).as_subject(), **fields)
    return Alert(**{"time": clock.now().epoch, "subject": subject} | STEPS[kind] | more)


class Rig:
    def __init__(self, config, store):
        self.config, self.store, self.dispatchers = config, store, {}

    @property
    def pending(self):
        return self.store.outbox.pending()

    def announce(self, alert):
        route(alert, self.config.destinations, {}, self.store, self.config.people)

    async def sweep(self, *alerts):
        for each in alerts:
            self.announce(each)
        self.store.outbox.end_sweep(self.store.outbox.episodes.open)
        await self.store.writes.commit()

    async def send(self, *alerts, but=0):
        """Raises alerts, and waits until all but so many deliveries have been made."""
        await self.sweep(*alerts)
        await self.drained(but)

    async def drained(self, but=0):
        await eventually(lambda: len(self.pending) == but)
        await self.store.writes.commit()
        await eventually(lambda: len(self.pending) == but)

    async def problem(self):
        return "".join((await eventually(self.problems)).values())

    def problems(self):
        """What would make the daemon unhealthy if it lasted."""
        found = {name: each.problem(clock.now().epoch + 1) for name, each in self.dispatchers.items()}
        return {name: why for name, why in found.items() if why}


@asynccontextmanager
async def running(config, silenced=(), **given):
    """`given` has stand-ins for destinations, by their names."""
    async with (
        aclosing(await Database.open(config.settings.state_dir)) as database,
        AsyncExitStack() as stack,
        anyio.create_task_group() as tasks,
    ):
        store, _, _ = await Store.load(database)
        rig = Rig(config, store)
        renames.follow(config.destinations, store)
        for table in config.destinations:
            context = DestinationContext(config, store, stack, {})
            rig.dispatchers[table.title] = dispatcher = Dispatcher(
                table,
                given.get(table.title) or destination_specs()[table.section].open(table, context),
                store.outbox,
                config.settings.sample_every,
                lambda subject: subject.name in silenced,
                UnreachableOwners(store.metadata, rig.announce),
            )
            tasks.start_soon(dispatcher.run)
        yield rig
        await store.writes.commit()
        tasks.cancel_scope.cancel()


async def doctor(config, send_test=False):
    """Returns what `doctor` finds of the one destination of a config."""
    found, [table] = [], config.destinations
    findings = Findings(lambda grade, step, text: found.append(f"{grade}: {text}"))
    try:
        await destination_specs()[table.section].doctor(table, config, findings, send_test)
    except WatchdogError as error:
        findings.fail(table.title, str(error))
    return found


def failed_run(name):
    facts = RunEnded(RunVerdict("failed", "gone"), RunFiles())
    return alert(name, facts=facts, tier=Tier.LOUD, since=clock.now().epoch)
