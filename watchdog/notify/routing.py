"""Takes each alert that the engine raises: stores it for the destinations that it is for, and logs it."""

from collections.abc import Iterable
from functools import partial

import structlog

from watchdog.model import Alert, Kind
from watchdog.store.store import Store
from watchdog.wording.alerts import word

log = structlog.get_logger()

_GOOD_NEWS = (Kind.RESOLVED, Kind.DIGEST, Kind.RUN_DONE)


def route(alert: Alert, destinations: Iterable[str], routing: dict[str, int | str], store: Store) -> None:
    """Stages an alert with its rule's `routing`. It is logged and sent after the next commit, even one that fails."""
    store.writes.after_commit(partial(_log, alert, word(alert).headline))
    store.outbox.add(alert, dict.fromkeys(destinations, routing))


def _log(alert: Alert, headline: str) -> None:
    say = log.info if alert.kind in _GOOD_NEWS else log.error if alert.loud else log.warning
    say("alert", kind=str(alert.kind), workload=alert.subject.name, id=alert.subject.id, text=headline)
