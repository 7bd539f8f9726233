"""Takes each alert that is raised: stores it for the destinations and the people that it is for, and logs it."""

from collections.abc import Sequence
from functools import partial

import structlog

from watchdog.config.people import People
from watchdog.config.schema import DestinationTable
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Recipient
from watchdog.store.store import Store
from watchdog.wording.alerts import word

log = structlog.get_logger()

_GOOD_NEWS = (Kind.RESOLVED, Kind.DIGEST, Kind.RUN_DONE)


def route(
    alert: Alert,
    destinations: Sequence[DestinationTable],
    routing: dict[str, int | str],
    store: Store,
    people: People | None = None,
) -> None:
    """Stages an alert with its rule's `routing`. It is logged and sent after the next commit, even one that fails."""
    store.writes.after_commit(partial(_log, alert, word(alert).headline))
    recipients = {table.title: _recipients(table, alert, routing, people) for table in destinations}
    store.outbox.add(alert, dict.fromkeys(recipients, routing), recipients)


def _recipients(
    table: DestinationTable, alert: Alert, routing: dict[str, int | str], people: People | None
) -> list[Recipient]:
    recipients = [Recipient(channel) for channel in table.operator_channels()]
    if owner := alert.subject.owner:
        channel = table.owner_channel(owner, people.of(owner) if people else None, routing)
        if channel and Recipient(channel) not in recipients:
            recipients.append(Recipient(channel, owner))
    return recipients


def _log(alert: Alert, headline: str) -> None:
    say = log.info if alert.kind in _GOOD_NEWS else log.error if alert.loud else log.warning
    say("alert", kind=str(alert.kind), workload=alert.subject.name, id=alert.subject.id, text=headline)
