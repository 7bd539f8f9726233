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
    """`routing` is the keys of the rule that matches the alert's subject. Nothing is said before it is committed."""
    store.writes.after_commit(partial(_log, alert, word(alert).headline))
    store.outbox.add(alert, dict.fromkeys(destinations, routing))


def _log(alert: Alert, headline: str) -> None:
    say = log.info if alert.kind in _GOOD_NEWS else log.error if alert.loud else log.warning
    say("alert", kind=str(alert.kind), workload=alert.subject.name, id=alert.subject.id, text=headline)
