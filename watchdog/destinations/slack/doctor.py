"""Checks a bot's token or an incoming webhook for `doctor`. Only a message can prove a channel."""

from contextlib import aclosing

from watchdog import clock
from watchdog.config.load import Config
from watchdog.destinations.slack.sender import Bot, sender_for
from watchdog.destinations.slack.spec import SlackTable
from watchdog.findings import Findings
from watchdog.notify.destination import Outgoing
from watchdog.wording.alerts import example


async def check(table: SlackTable, config: Config, findings: Findings, send_test: bool) -> None:
    sender, step = sender_for(table, config.people), table.title
    async with aclosing(sender.poster):
        if isinstance(sender, Bot):
            who = await sender.call("auth.test", {})
            findings.ok(step, f"the token is that of {who.get('user')} in {who.get('team')}")
        elif not send_test and await sender.poster.connects():
            findings.ok(step, "the incoming webhook's server can be reached")
        if send_test:
            await sender.send(Outgoing(sender.address({}), example(clock.now().epoch), ()))
            findings.ok(step, "sent a sample alert")
        else:
            findings.note(step, "only --send-test can show that the channel takes messages.")
