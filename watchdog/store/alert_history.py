"""Reads back the alerts that were raised, and what became of each."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from watchdog.model import Alert
from watchdog.model.delivery import Delivery
from watchdog.store.episodes import Episodes
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.loading import load
from watchdog.store.reader import StateReader

_ALERTS = "SELECT id, CAST(alert AS BLOB) FROM alerts WHERE {} ORDER BY id"
_DELIVERIES = (
    "SELECT destination, CAST(progress AS BLOB) FROM deliveries WHERE alert_id = ? ORDER BY 1, recipient"
)


class Raised(NamedTuple):
    """An alert, with its way to each destination."""

    alert: Alert
    deliveries: list[Delivery]
    active: bool
    """It is the latest of an episode that is still open."""


def since(reader: StateReader, start: float, *, with_outstanding: bool) -> list[Raised]:
    """Returns the alerts from `start` on, oldest first; with those that are active or undelivered, if asked."""
    execute, loaded = reader.connection.execute, load(reader.connection)
    active = {episode.alerts[-1].id: episode.alerts[-1] for episode in loaded.episodes.open.values()}
    found = dict(_alerts(reader, "raised >= ?", start))
    if with_outstanding:
        found |= {each.alert_id: each.alert for each in loaded.pending}
        for alert in active.values():
            same_time = _alerts(
                reader, "lineage = ? AND abs(raised - ?) < 1", alert.subject.lineage, alert.time
            )
            found |= {number: each for number, each in same_time if each.id == alert.id}
    # A resolution that an older release stored does not say what it ends.
    episodes, history = Episodes(), []
    for number, alert in sorted(found.items()):
        deliveries, completed = [], episodes.follow(alert)
        for name, progress in execute(_DELIVERIES, (number,)):
            with contextlib.suppress(ValueError):
                deliveries.append(Delivery(number, name, alert, PROGRESS.load(progress)))
        history.append(Raised(alert if alert.resolves else completed, deliveries, alert.id in active))
    return history


def _alerts(reader: StateReader, where: str, *values: object) -> Iterator[tuple[int, Alert]]:
    for number, text in reader.connection.execute(_ALERTS.format(where), values):
        with contextlib.suppress(ValueError):
            yield number, ALERT.load(text)
