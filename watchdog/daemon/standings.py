"""Keeps one source's standing conditions across listings and restarts."""

from collections.abc import Callable

from watchdog import clock
from watchdog.config.load import Config
from watchdog.daemon.fleet import Fleet
from watchdog.model import Alert
from watchdog.policy import standing
from watchdog.policy.standing import Condition, Standing
from watchdog.store.ledger import Ledger, fact
from watchdog.store.records import STANDINGS, STANDINGS_FACT

Found = dict[str, Condition | None]
"""What a listing shows, by key. `None` could not be seen; one that is absent has ended."""


class Standings:
    def __init__(
        self, source: str, config: Config, ledger: Ledger, fleet: Fleet, on_alert: Callable[[Alert], None]
    ) -> None:
        self._name = STANDINGS_FACT.format(source)
        self._config = config
        self._ledger = ledger
        self._fleet = fleet
        self._on_alert = on_alert
        self._loaded = False
        self.held: dict[str, Standing] = {}

    async def load(self) -> None:
        if not self._loaded:
            self.held = STANDINGS.validate_python(await fact(self._ledger.database, self._name, {}))
            self._loaded = True

    def is_told(self, key: str) -> bool:
        return key in self.held and self.held[key].spell.told

    def review(self, conditions: Found) -> None:
        before, every = self.held, self._config.settings.discover_every
        self.held, alerts = standing.follow(
            before, conditions, self._config.rules, self._fleet.hushes, clock.now(), every
        )
        if self.held != before:
            self._ledger.set_fact(self._name, STANDINGS.dump_python(self.held, mode="json"))
        for alert in alerts:
            self._on_alert(alert)
