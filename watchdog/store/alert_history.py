"""Reads back the alerts that were raised, and what became of each."""

import contextlib
from typing import NamedTuple

from watchdog.model import Alert
from watchdog.model.delivery import Delivery
from watchdog.store.episodes import Episodes
from watchdog.store.forms.alerts import ALERT
from watchdog.store.forms.deliveries import PROGRESS
from watchdog.store.loading import load
from watchdog.store.reader import StateReader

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
    active = dict(episode.latest for episode in loaded.episodes.open.values())
    found = (active | {each.alert_id: each.alert for each in loaded.pending}) if with_outstanding else {}
    for number, text in execute("SELECT id, CAST(alert AS BLOB) FROM alerts WHERE raised >= ?", (start,)):
        with contextlib.suppress(ValueError):
            found[number] = ALERT.load(text)
    # A resolution that an older release stored does not say what it ends.
    episodes, history = Episodes(), []
    for number, alert in sorted(found.items()):
        deliveries, completed = [], episodes.follow(alert)
        for name, progress in execute(_DELIVERIES, (number,)):
            with contextlib.suppress(ValueError):
                deliveries.append(Delivery(number, name, alert, PROGRESS.load(progress)))
        history.append(Raised(alert if alert.resolves else completed, deliveries, number in active))
    return history
