"""Takes each alert that is raised: stores it for the destinations and the people that it is for, and logs it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import structlog

from watchdog.config.filters import FilteredTable, takes_all
from watchdog.config.people import People
from watchdog.config.schema import DestinationTable
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Recipient
from watchdog.store.episodes import OpenEpisode
from watchdog.store.store import Store
from watchdog.wording.alert_json import as_json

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
    episodes = store.outbox.episodes
    store.writes.after_commit(partial(_log, alert, as_json(episodes.completed(alert))))
    destinations = [
        table for table in destinations if _is_for(table, alert, episodes.open.get(alert.episode))
    ]
    recipients = {table.title: _recipients(table, alert, routing, people) for table in destinations}
    store.outbox.add(alert, dict.fromkeys(recipients, routing), recipients)


def _is_for(table: DestinationTable, alert: Alert, episode: OpenEpisode | None) -> bool:
    # A digest is raised only for the destination that asked for it.
    if not isinstance(table, FilteredTable) or takes_all(table) or alert.kind is Kind.DIGEST:
        return True
    if alert.kind is not Kind.RESOLVED:
        return table.takes(alert)
    if episode is None:  # The record of its start is lost, and an end too many is better than one too few.
        return table.matches(alert.subject)
    return table.title in episode.destinations or any(map(table.takes, episode.alerts.values()))


def _recipients(
    table: DestinationTable, alert: Alert, routing: dict[str, int | str], people: People | None
) -> list[Recipient]:
    recipients = [Recipient(channel) for channel in table.operator_channels()]
    if owner := alert.subject.owner:
        channel = table.owner_channel(owner, people.of(owner) if people else None, routing)
        if channel and Recipient(channel) not in recipients:
            recipients.append(Recipient(channel, owner))
    return recipients


def log_alert(alert: Alert) -> None:
    _log(alert, as_json(alert))


def _log(alert: Alert, fields: dict[str, Any]) -> None:
    say = log.info if alert.kind in _GOOD_NEWS else log.error if alert.loud else log.warning
    say("alert", **fields)
