"""The outbox, when the state file is overwritten under the daemon or is found damaged."""

import sqlite3
from contextlib import closing

from tests.notify.rig import alert, running
from tests.support.standins.server import HANG_UP
from watchdog.model import Kind
from watchdog.store.recovery import open_or_recover
from watchdog.store.schema import FILE_NAME

ADA = {"owners": "ada", "slack": "UADA"}


async def leave_an_escalation_waiting(rig, slack):
    await rig.send(alert("a", owner="ada"))
    slack.outage = HANG_UP
    await rig.sweep(alert("a", Kind.ESCALATION, "ada"))


async def check_that_it_goes_on(config, slack, receiver):
    slack.outage = None
    async with running(config) as rig:
        await rig.drained()
    assert len(slack.messages) == 4
    assert {each.fields["thread_ts"] for each in slack.messages[2:]} == {
        each.ts for each in slack.messages[:2]
    }
    assert receiver.told == [("a", Kind.ADVISORY), ("a", Kind.ESCALATION)]


async def test_all_that_is_held_is_saved_again_with_owners_copies_and_threads(configure, slack, receiver):
    config = configure(slack=[slack.bot], webhook=[receiver.table], person=[ADA])
    async with running(config) as rig:
        await leave_an_escalation_waiting(rig, slack)
        await rig.drained(but=2)
        await rig.store.writes.database.write([("DELETE FROM alerts", ()), ("DELETE FROM deliveries", ())])
        rig.store.save_again()
    await check_that_it_goes_on(config, slack, receiver)


async def test_the_outbox_is_salvaged_from_a_file_with_a_bad_page(configure, slack, receiver):
    config = configure(slack=[slack.bot], webhook=[receiver.table], person=[ADA])
    async with running(config) as rig:
        await leave_an_escalation_waiting(rig, slack)
        await rig.drained(but=2)
    path = config.settings.state_dir / FILE_NAME
    with closing(sqlite3.connect(path)) as connection:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'samples'")
        [(size,)] = connection.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    database = await open_or_recover(path.parent)
    await database.aclose()
    assert [repair.damaged for repair in database.repairs] == [("samples",)]
    await check_that_it_goes_on(config, slack, receiver)
