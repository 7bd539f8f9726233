"""Adds up the hourly totals. SQLite does the work, so memory does not grow with the history."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from watchdog.store.reader import StateReader

_AMOUNTS = ("held", "idle", "unobserved", "unpriced_idle", "wasted_usd", "spent_usd", "unpriced")
_OF_HOURS = ", ".join(
    (
        *(f"total({each}) AS {each}" for each in _AMOUNTS),
        "total(held > unpriced AND held > unobserved) AS priced_hours",
        "sum(low_use) AS low_use",
    )
)
_IN_RANGE = "FROM totals WHERE hour >= :start AND hour < :stop"
_OF_RUN = "(SELECT json_extract(workload, {}) FROM runs WHERE key = {} AND json_valid(workload))"
_OF_SUMS = ", ".join(f"sum({each}) AS {each}" for each in (*_AMOUNTS, "priced_hours", "low_use"))
# OFFSET keeps SQLite from merging two steps, after which it would sort each run's whole record.
_GROUP = f"""
    CREATE TEMP TABLE {{}} AS SELECT value, min(run) AS first, max(run) AS latest, {_OF_SUMS} FROM (
        SELECT run, {_OF_RUN.format(":path", "run")} AS value, {_OF_HOURS} {_IN_RANGE} GROUP BY run LIMIT -1 OFFSET 0
    ) GROUP BY value
"""
_RANK = f"""
    SELECT {_OF_RUN.format("'$.name', '$.lane', '$.owner', '$.provider_id'", "latest")}, *
    FROM (SELECT * FROM {{}} {{}}, first LIMIT ? OFFSET 0)
"""
Ranking = Literal["waste", "unpriced", "low-use"]
_RANKINGS = {
    "waste": "ORDER BY round(wasted_usd, 4) DESC, round(idle, 3) DESC, coalesce(low_use, 0) DESC, round(held, 3) DESC",
    "unpriced": "WHERE unpriced_idle AND NOT round(wasted_usd, 4) ORDER BY idle DESC",
    "low-use": "WHERE low_use ORDER BY low_use DESC",
}
# Sums of the same figures in another order differ by less than this share.
_ROUNDING = 1e-9


class Sums(NamedTuple):
    """Some hours of some workloads, added up. Time is in GPU-seconds."""

    held: float = 0.0
    idle: float = 0.0
    unobserved: float = 0.0
    unpriced_idle: float = 0.0
    wasted_usd: float = 0.0
    spent_usd: float = 0.0
    unpriced: float = 0.0
    priced_hours: float = 0.0
    """In how many of those hours a workload was seen and had a price."""
    low_use: float | None = None
    """`None` if it was measured in none of them."""

    def plus(self, other: "Sums") -> "Sums":
        both: list[Any] = [a if b is None else (a or 0) + b for a, b in zip(self, other, strict=True)]
        return Sums(*both)

    def less(self, other: "Sums") -> "Sums":
        left: list[Any] = [
            a if a is None or b is None else a - b if a - b > a * _ROUNDING else 0.0
            for a, b in zip(self, other, strict=True)
        ]
        return Sums(*left)


class Group(NamedTuple):
    """The runs that share a value, such as a lineage."""

    value: str | None
    latest: list[str | None]
    """The name, lane, owner and provider's id of the last of them."""
    sums: Sums


class Groups:
    """A period's runs, grouped by the field at a JSON path. They are in a temporary table until the reader closes."""

    def __init__(self, reader: StateReader, hours: range, path: str) -> None:
        self._execute, self._table = reader.connection.execute, f"groups_{uuid4().hex}"
        self._execute(_GROUP.format(self._table), _bounds(hours) | {"path": path})
        number, *sums = self._execute(f"SELECT count(*), {_OF_SUMS} FROM {self._table}").fetchone()
        self.number: int = number
        self.total = Sums(*sums) if number else Sums()

    def ranked(self, ranking: Ranking, most: int | None) -> Iterator[Group]:
        """Yields the worst first. The last two rankings leave out what has none of their kind."""
        rows = self._execute(_RANK.format(self._table, _RANKINGS[ranking]), (-1 if most is None else most,))
        for about, value, _, _, *sums in rows:
            yield Group(value, json.loads(about) if about else [None] * 4, Sums(*sums))


def recorded(reader: StateReader) -> range:
    """Returns the hours since 1970 from the first that has totals to the last, whoever's they are."""
    first, last = (
        reader.connection.execute(f"SELECT hour FROM main.totals ORDER BY hour {order} LIMIT 1").fetchone()
        for order in ("ASC", "DESC")
    )
    return range(first[0], last[0] + 1) if first else range(0)


def within_history(reader: StateReader, hours: range) -> range:
    known = recorded(reader)
    return range(max(hours.start, known.start), min(hours.stop, known.stop))


def of_hours(reader: StateReader, hours: range) -> Sums:
    return Sums(*reader.connection.execute(f"SELECT {_OF_HOURS} {_IN_RANGE}", _bounds(hours)).fetchone())


def by_column(reader: StateReader, hours: range, column: Literal["lane", "owner"]) -> dict[str | None, Sums]:
    """Goes by the day, whose rows SQLite can sort in memory."""
    query, hours = f"SELECT {column}, {_OF_HOURS} {_IN_RANGE} GROUP BY 1", within_history(reader, hours)
    found: dict[str | None, Sums] = defaultdict(Sums)
    for start in hours[::24]:
        for value, *sums in reader.connection.execute(
            query, _bounds(range(start, min(start + 24, hours.stop)))
        ):
            found[value] = found[value].plus(Sums(*sums))
    return found


def by_cause(reader: StateReader, hours: range) -> dict[str, Sums]:
    """Returns the time that each recorded cause wasted, as if that were all that had been held."""
    query = """
        SELECT cause, total(gpu_seconds), total(unpriced), total(usd) FROM causes
        WHERE hour >= :start AND hour < :stop GROUP BY 1
    """
    found = {}
    for cause, seconds, unpriced, usd in reader.connection.execute(query, _bounds(hours)):
        held = Sums(seconds, spent_usd=usd, unpriced=unpriced, priced_hours=seconds > unpriced, low_use=0.0)
        found[cause] = (
            held._replace(low_use=seconds)
            if cause == "low-use"
            else held._replace(idle=seconds, unpriced_idle=unpriced, wasted_usd=usd)
        )
    return found


def _bounds(hours: range) -> dict[str, Any]:
    return {"start": hours.start, "stop": hours.stop}
