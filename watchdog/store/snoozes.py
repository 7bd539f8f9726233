"""Snoozes and "On it" answers. The shell and chats both write them, and the daemon reads them each sweep."""

from collections import defaultdict
from collections.abc import Iterable

from watchdog.errors import WatchdogError
from watchdog.model import Condition
from watchdog.policy.silences import Silence
from watchdog.store.database import Database
from watchdog.text import span

# A forgotten exemption once kept a pod billing for days, so every one ends.
LONGEST_SNOOZE = 7 * 86400
ON_IT_SECONDS = 12 * 3600
_Row = tuple[str, str, float, float, str]


def silence_of(until: float, condition: str, since: float) -> Silence | None:
    """Returns the silence in a row of the table, unless it is for a condition that this release does not know."""
    try:
        return Silence(until, Condition(condition) if condition else None, since)
    except ValueError:
        return None


class Snoozes:
    """The table of silences. They hold for a lineage, so that a restart of the workload does not end them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: list[_Row] = []
        """The rows as they were last read, for a file that has to be written again."""
        self._repairs = len(database.repairs)

    async def snooze(self, lineages: Iterable[str], seconds: float, who: str, now: float) -> None:
        if not 0 < seconds <= LONGEST_SNOOZE:
            raise WatchdogError(
                f"a snooze lasts up to {span(LONGEST_SNOOZE)}. For good, use a rule with ignore = true."
            )
        await self._set([(lineage, "", 0, now + seconds, who) for lineage in lineages], now)

    async def on_it(self, episodes: Iterable[tuple[str, str, float]], who: str, now: float) -> None:
        await self._set([(*episode, now + ON_IT_SECONDS, who) for episode in episodes], now)

    async def unsnooze(self, lineages: Iterable[str]) -> None:
        await self._database.write(
            [("DELETE FROM snoozes WHERE lineage = ?", (lineage,)) for lineage in lineages]
        )

    async def current(self, now: float) -> dict[str, list[Silence]]:
        found = defaultdict(list)
        # One that ends later than any could was made before the clock was set back.
        query = "SELECT * FROM snoozes WHERE until > ? AND until <= ?"
        rows = await self._database.rows(query, now, now + LONGEST_SNOOZE + 3600)
        if self._repairs != len(self._database.repairs):
            await self._set(rows := self._held + rows, now)
        self._held, self._repairs = rows, len(self._database.repairs)
        for lineage, condition, since, until, _ in rows:
            if silence := silence_of(until, condition, since):
                found[lineage].append(silence)
        return dict(found)

    async def _set(self, rows: list[_Row], now: float) -> None:
        puts = [("REPLACE INTO snoozes VALUES (?, ?, ?, ?, ?)", row) for row in rows]
        await self._database.write([("DELETE FROM snoozes WHERE until <= ?", (now,)), *puts])
