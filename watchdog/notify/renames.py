"""Follows destinations through a change of the config. The outbox knows them only by their names."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import structlog

from watchdog.config.schema import DestinationTable
from watchdog.store.store import Store

log = structlog.get_logger()

_KNOWN = "destinations"
Marks = dict[str, list[str]]
"""By each destination's name: its section, and a hash of its other keys."""


def follow(tables: Sequence[DestinationTable], store: Store) -> None:
    """Gives a renamed destination its waiting alerts and its threads. What waits for a removed one says so."""
    # The first release's destination had no name but that of its section.
    before = store.metadata.get(_KNOWN, {table.section: [table.section, ""] for table in tables})
    now = {table.title: [table.section, _hash(table)] for table in tables}
    store.outbox.rename(renamed(before, now))
    store.metadata.set(_KNOWN, now)
    stranded = [each for each in store.outbox.pending() if each.destination not in now]
    for name, number in Counter(each.destination for each in stranded).items():
        log.warning("alerts wait for a destination that has left the config", destination=name, alerts=number)
    store.outbox.strand(stranded)


def renamed(before: Marks, now: Marks) -> dict[str, str]:
    """Pairs a name that has gone with a new one of the same keys, or else with the only new one of its section."""
    pairs: dict[str, str] = {}
    for length in (2, 1):
        gone = {name: marks[:length] for name, marks in before.items() if name not in (*now, *pairs)}
        new = {name: marks[:length] for name, marks in now.items() if name not in (*before, *pairs.values())}
        for name, marks in gone.items():
            alike = [each for each in new if new[each] == marks]
            if len(alike) == list(gone.values()).count(marks) == 1:
                pairs[name] = alike[0]
    return pairs


def _hash(table: DestinationTable) -> str:
    """The keys themselves can be secrets."""
    return hashlib.sha256(table.model_dump_json(exclude={"name"}).encode()).hexdigest()[:12]
