"""Checks each peer for `doctor`."""

from contextlib import aclosing

from watchdog import clock
from watchdog.destinations.alertmanager import alerts
from watchdog.destinations.alertmanager.peer import peers_of
from watchdog.destinations.alertmanager.sender import FIRING_SECONDS
from watchdog.destinations.alertmanager.spec import AlertmanagerTable
from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.text import span
from watchdog.wording.alerts import example, example_alert

_TEST = "gpu-watchdog-test"


async def check(table: AlertmanagerTable, findings: Findings, send_test: bool) -> None:
    now = clock.now().epoch
    sample = alerts.firing(example_alert(now), now, FIRING_SECONDS)
    sample["labels"] |= {"alertname": _TEST, "severity": "warning"}
    sample["annotations"]["summary"] = f"{example(now).headline} {sample['annotations']['summary']}"
    for peer in peers_of(table):
        try:
            async with aclosing(peer):
                findings.ok(table.title, f"{peer.service} is version {await peer.version()}")
                if send_test:
                    await peer.tell([sample])
                    findings.ok(table.title, f"{_TEST} fires there for {span(FIRING_SECONDS)}")
        except WatchdogError as error:
            findings.fail(table.title, str(error))
