"""Destinations that have outages, and now and then take a message but lose the reply."""

import random
from typing import NamedTuple

import anyio

from tests.simulation.fleet import MINUTE
from watchdog.config.schema import AudienceTable, DestinationTable
from watchdog.model.delivery import Receipt
from watchdog.notify.destination import Grouping, Outgoing, Retryable


class ChatTable(AudienceTable):
    section = "chat"


class MailTable(DestinationTable):
    section = "mail"


class HookTable(DestinationTable):
    section = "hook"


class Received(NamedTuple):
    time: float
    outgoing: Outgoing
    silenced: list
    """Its alerts that were snoozed or ignored at that time."""


class Destination:
    def __init__(self, table, simulation):
        self.table, self.name = table, table.title
        self.simulation, self.rng = simulation, random.Random(f"{simulation.seed} {table.title}")
        self.down_until = 0.0
        self.outages, self.received = [], []
        self.confirmed = {}
        """The messages whose reply got back, by their place in `received`."""

    def go_down(self, start, seconds):
        self.down_until = max(self.down_until, start + seconds)
        self.outages.append((start, self.down_until))

    async def send(self, outgoing):
        silenced = [
            each for each in outgoing.alerts if self.simulation.driver.engine.is_silenced(each.subject)
        ]
        await anyio.sleep(0.2)
        if anyio.current_time() < self.down_until:
            raise Retryable("it is down.", self.rng.choice((0, 5 * MINUTE)))
        place = len(self.received)
        self.received.append(Received(anyio.current_time(), outgoing, silenced))
        await anyio.sleep(1)
        if self.rng.random() < 0.02:
            raise Retryable("its reply was lost.")
        self.confirmed[place] = self.received[place]
        return Receipt(outgoing.address.channel, place)


class Chat(Destination):
    def __init__(self, simulation):
        super().__init__(ChatTable(quiet_hours="22:00-07:00", time_zone="UTC"), simulation)

    async def edit(self, receipt, outgoing):
        return bool(await self.send(outgoing))


class Mail(Destination):
    grouping = Grouping.SWEEPS

    def __init__(self, simulation):
        super().__init__(MailTable(), simulation)


class Hook(Destination):
    grouping = Grouping.NONE

    def __init__(self, simulation):
        super().__init__(HookTable(), simulation)
