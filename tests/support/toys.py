"""A lane and a destination that the product knows nothing of. `register` is all that joins them to it."""

import json
import sys
import types

from watchdog.config.schema import DestinationTable, LaneTable, Table
from watchdog.config.values import AnyPath, Line
from watchdog.destinations import registry as destinations
from watchdog.destinations.spec import DestinationSpec
from watchdog.errors import WatchdogError
from watchdog.lanes import registry as lanes
from watchdog.lanes.spec import LaneSpec
from watchdog.model import Access, Gpu, Listing, Sample, Workload
from watchdog.model.delivery import Receipt
from watchdog.notify.destination import Misconfigured
from watchdog.wording.alerts import example
from watchdog.wording.message import plain_text


class ShelfTable(LaneTable):
    section = "shelf"
    name: Line = "shelf"
    file: AnyPath


class Shelf:
    """Lists the boxes in a JSON file, which has each one's utilisation by its name."""

    def __init__(self, table, context):
        self.file = table.file

    async def discover(self):
        if not self.file.exists():
            raise WatchdogError(f"{self.file.name} is missing. Put it back.")
        boxes = json.loads(self.file.read_text())
        access = Access(sampled_by="the shelf")
        return Listing(
            tuple(Workload(name, name, "shelf", name, gpu_count=1, access=access) for name in boxes),
            samples={name: Sample((Gpu(name, 0, util),)) for name, util in boxes.items()},
        )


async def check_shelf(table, lane, findings):
    findings.ok("shelf", f"{lane.file.name} is level")


class DiaryKeys(Table):
    page: Line | None = None


class DiaryTable(DestinationTable):
    section = "diary"
    rule_keys = DiaryKeys
    name: Line | None = None
    file: AnyPath


class Diary:
    """Appends each message to a file."""

    def __init__(self, table, context=None):
        self.file = table.file

    async def send(self, outgoing):
        self.write(outgoing.message)
        return Receipt(outgoing.address.channel)

    def write(self, message):
        if not self.file.parent.exists():
            raise Misconfigured(f"{self.file.parent.name} is missing. Make it.")
        with self.file.open("a", encoding="utf-8") as file:
            print(json.dumps(plain_text(message)), file=file)


async def check_diary(table, config, findings, send_test):
    if send_test:
        Diary(table).write(example(0))
    findings.ok(table.title, "it can be written in")


def register():
    for registry, name, spec in (
        (
            lanes,
            "shelf",
            LaneSpec(ShelfTable, "Shelf", Shelf, "[[shelf]]\nfile = {value}", "a.json", check_shelf),
        ),
        (
            destinations,
            "diary",
            DestinationSpec(DiaryTable, Diary, check_diary, '[[diary]]\nfile = "diary"\n'),
        ),
    ):
        sys.modules[name] = types.SimpleNamespace(SPEC=spec)
        registry.MODULES.append(name)
