"""The episodes that have been announced and have not ended, with what was said of each."""

import contextlib
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from watchdog.frozen import replace
from watchdog.model import Alert, Kind
from watchdog.model.alert import EpisodeKey
from watchdog.store.forms.alerts import ALERT

_OF_EPISODE = """
    SELECT id, CAST(alert AS BLOB) FROM alerts
    WHERE lineage = ? AND json_valid(alert) AND abs(json_extract(alert, '$.since') - ?) < 1 ORDER BY id
"""


@dataclass
class OpenEpisode:
    """What has been raised of one episode."""

    alerts: dict[int, Alert] = field(default_factory=dict)
    """The latest of each kind and loudness, oldest first, by its number in the outbox."""
    destinations: set[str] = field(default_factory=set)
    """Those that were given any."""

    @property
    def latest(self) -> tuple[int, Alert]:
        return next(reversed(self.alerts.items()))


def standing(alerts: Collection[Alert]) -> Alert:
    """Returns the alert at which an episode stands. A quiet notice, as of flapping, takes back no loud one."""
    return max(reversed(list(alerts)), key=lambda alert: alert.loud)


class Episodes:
    """Follows the alerts as they are raised. It has no table: the stored alerts give it back."""

    def __init__(self) -> None:
        self.open: dict[EpisodeKey, OpenEpisode] = {}

    def completed(self, alert: Alert) -> Alert:
        """Returns a resolution with the kind that it ends, and any other alert as it is."""
        episode = self.open.get(alert.episode) if alert.kind is Kind.RESOLVED else None
        return replace(alert, resolves=standing(episode.alerts.values()).standing_kind) if episode else alert

    def follow(self, alert: Alert, number: int = 0, destinations: Iterable[str] = ()) -> Alert:
        """Takes the next alert, and returns it `completed`."""
        alert = self.completed(alert)
        if alert.final:
            self.open.pop(alert.episode, None)
        else:
            episode = self.open.setdefault(alert.episode, OpenEpisode())
            sort = alert.kind, alert.loud
            others = {key: each for key, each in episode.alerts.items() if (each.kind, each.loud) != sort}
            episode.alerts = others | {number: alert}
            episode.destinations.update(destinations)
        return alert

    def keep_only(self, announced: Collection[EpisodeKey]) -> None:
        """Lets go of those that have ended without a resolution."""
        self.open = {key: episode for key, episode in self.open.items() if key in announced}


def read_episodes(connection: sqlite3.Connection, announced: Iterable[EpisodeKey]) -> Episodes:
    """Returns the stored alerts of the episodes that the engine has announced."""
    episodes = Episodes()
    for key in announced:
        for number, text in connection.execute(_OF_EPISODE, (key.lineage, key.since)).fetchall():
            with contextlib.suppress(ValueError):
                if (alert := ALERT.load(text)).episode == key:
                    rows = connection.execute(
                        "SELECT destination FROM deliveries WHERE alert_id = ?", (number,)
                    )
                    episodes.follow(alert, number, (name for (name,) in rows))
    return episodes
