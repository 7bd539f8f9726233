"""Checks the mail server, the login and each operator's address for `doctor`. Owners are never written to."""

from watchdog import clock
from watchdog.destinations.email.sender import Mailer
from watchdog.destinations.email.spec import EmailTable
from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.notify.destination import Address, Outgoing
from watchdog.text import when
from watchdog.wording.alerts import example, example_alert


async def check(table: EmailTable, findings: Findings, send_test: bool) -> None:
    mailer, step = Mailer(table), table.title
    async with mailer.relay.session() as smtp:
        await smtp.mail(mailer.relay.sender.addr_spec)
    how = "without TLS" if table.tls_mode == "none" else "over TLS"
    findings.ok(
        step, f"{mailer.relay.name} answers {how}" + when(table.user, f", and lets {table.user} log in")
    )
    for address in table.operator_channels():
        try:
            findings.ok(step, await _try(mailer, address, send_test))
        except WatchdogError as error:
            findings.fail(step, str(error))
    if not table.to:
        findings.note(
            step, "only owners are written to, and they get no test. Add `to` for the operators' copy."
        )


async def _try(mailer: Mailer, address: str, send_test: bool) -> str:
    if send_test:
        now = clock.now().epoch
        await mailer.send(Outgoing(Address(address), example(now), [example_alert(now)]))
        return f"sent a sample alert to {address}"
    async with mailer.relay.session() as smtp:
        await smtp.mail(mailer.relay.sender.addr_spec)
        await smtp.rcpt(address)
    return f"it takes mail for {address}"
