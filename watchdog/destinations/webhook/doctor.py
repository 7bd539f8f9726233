"""Checks a webhook for `doctor`. Any request could set off its automation, so none is made unasked."""

from contextlib import aclosing

from watchdog import clock
from watchdog.destinations.webhook.sender import Webhook
from watchdog.destinations.webhook.spec import WebhookTable
from watchdog.findings import Findings
from watchdog.wording.alerts import example_alert


async def check(table: WebhookTable, findings: Findings, send_test: bool) -> None:
    webhook, step = Webhook(table), table.title
    async with aclosing(webhook.poster):
        if webhook.key:
            findings.ok(step, "events are signed")
        else:
            findings.note(step, "events are not signed, so anyone could forge one. Set secret_file.")
        if send_test:
            await webhook.post("alert.test", example_alert(clock.now().epoch))
            findings.ok(step, "it took a sample event of the type alert.test")
        elif await webhook.poster.connects():
            findings.ok(step, "its server can be reached; --send-test shows whether it takes events")
        else:
            findings.note(step, "it is behind a proxy, so only --send-test can try it.")
