"""The answers to /commands, as lines of plain text."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import anyio

from watchdog.config.values import parse_duration
from watchdog.errors import WatchdogError
from watchdog.reports import bill, fleet_summary
from watchdog.reports.explain import explain
from watchdog.store import queries
from watchdog.store.reader import StateReader
from watchdog.store.snoozes import Snoozes
from watchdog.text import count, dollars, gpus, span, when
from watchdog.wording import bill as bill_wording

T = TypeVar("T")

HELP = {
    "status": "the fleet, worst first",
    "why": "NAME: why it did or did not alert, with a chart",
    "snooze": "NAME DURATION: silence it for a time, such as 90m or 2d",
    "unsnooze": "NAME: end a snooze",
    "report": "the last week's waste; or give a time, such as 24h",
    "help": "this list",
}
_MOST_ROWS = 20


class Answer(NamedTuple):
    """The reply to a command, and the id of a workload whose chart is to follow it."""

    lines: list[str]
    chart_of: str | None = None


class Commands:
    """Answers each command from the stored state. None of them can change a machine."""

    def __init__(self, state_dir: Path, snoozes: Snoozes, zone: tzinfo) -> None:
        self._state_dir = state_dir
        self._snoozes = snoozes
        self._zone = zone

    def until(self, epoch: float) -> str:
        return datetime.fromtimestamp(epoch, self._zone).strftime("%a %H:%M %Z")

    async def answer(self, command: str, rest: str, who: str, now: float) -> Answer:
        try:
            match command:
                case "status":
                    return Answer(await self._look(lambda reader: self._status(reader, now)))
                case "why" if rest:
                    return await self._look(lambda reader: self._why(reader, rest, now))
                case "snooze" if len(rest.split()) > 1:
                    return Answer([await self._snooze(rest, who, now)])
                case "unsnooze" if rest:
                    await self._snoozes.unsnooze(
                        await self._look(lambda reader: queries.lineages(reader, rest))
                    )
                    return Answer(
                        [f"🔔 {who} ended any snooze of {rest}. An alert that is still true comes back."]
                    )
                case "report":
                    seconds = _duration(rest or "7d")
                    summary = await self._look(lambda reader: bill.summary(reader, seconds, now))
                    return Answer(bill_wording.summary(summary))
                case "why" | "snooze" | "unsnooze":
                    return Answer([f"/{command} {HELP[command]}"])
        except WatchdogError as error:
            return Answer([str(error)[:1].upper() + str(error)[1:]])
        return Answer(
            [*(f"/{name} {text}" for name, text in HELP.items()), "Nothing here can change a machine."]
        )

    async def _look(self, read: Callable[[StateReader], T]) -> T:
        def look() -> T:
            with StateReader(self._state_dir) as reader:
                return read(reader)

        return await anyio.to_thread.run_sync(look, abandon_on_cancel=True)

    async def _snooze(self, rest: str, who: str, now: float) -> str:
        # A name and a duration can both hold spaces. The duration is the shortest ending that is one.
        words = rest.split()
        cut = next((n for n in range(len(words) - 1, 0, -1) if words[n][0].isdigit()), len(words) - 1)
        while cut > 1 and _is_duration(words[cut - 1]):
            cut -= 1
        name, seconds = " ".join(words[:cut]), _duration(" ".join(words[cut:]))
        lineages = await self._look(lambda reader: queries.lineages(reader, name))
        await self._snoozes.snooze(lineages, seconds, who, now)
        several = when(len(lineages) > 1, f" ({count(len(lineages), 'workload')})")
        return f"🔕 {who} snoozed {name}{several} for {span(seconds)}, until {self.until(now + seconds)}."

    def _status(self, reader: StateReader, now: float) -> list[str]:
        rows = fleet_summary.named(fleet_summary.worst_first(reader.workload_rows()))
        lanes, swept = reader.metadata("lanes") or [], reader.metadata("swept")
        more = [f"… and {len(rows) - _MOST_ROWS} more"] if len(rows) > _MOST_ROWS else []
        return [
            fleet_summary.summary(rows, whole=all(lane["ok"] for lane in lanes)),
            *(
                f"Cannot list {lane['lane']} {lane['name']}: {lane['error']}"
                for lane in lanes
                if not lane["ok"]
            ),
            *map(self._line, rows[:_MOST_ROWS]),
            *more,
            f"Last sweep {span(max(0, now - swept['epoch']))} ago."
            if swept
            else "No sweep has finished yet.",
        ]

    def _line(self, row: dict[str, Any]) -> str:
        idle = f" for {span(row['idle_seconds'])}" if row["idle_seconds"] else ""
        cost = f", {dollars(row['wasted_usd'])}" if row["wasted_usd"] else ""
        snoozed = f", snoozed until {self.until(row['snoozed_until'])}" if row["snoozed_until"] else ""
        return (
            f"• {row['name']}: {gpus(row['gpu_count'], row['gpu_type'])} {row['state']}{idle}{cost}{snoozed}"
        )

    def _why(self, reader: StateReader, name: str, now: float) -> Answer:
        first, *others = fleet_summary.worst_first(queries.find(reader, name))
        sections = explain(reader, first["id"], now, brief=True, zone=self._zone)
        lines = [when(not n, f"{title}: ") + line for title, part in sections for n, line in enumerate(part)]
        more = [f"{len(others)} more have this name; this is the worst."] if others else []
        return Answer([first["name"], *lines, *more], first["id"])


def _is_duration(word: str) -> bool:
    try:
        return parse_duration(word) > 0
    except ValueError:
        return False


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise WatchdogError(f"{text} {error}") from None
