"""The answers to /commands, as lines of plain text."""

from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from functools import partial
from typing import NamedTuple, TypeVar

import anyio

from watchdog.config.load import Config
from watchdog.config.values import parse_duration
from watchdog.destinations.telegram.targets import Lookup, SeveralOwners, Target, find_target, replied_scope
from watchdog.errors import WatchdogError
from watchdog.model import Subject
from watchdog.reports import bill, brief_status, explain
from watchdog.reports.explanation import View
from watchdog.store.reader import StateReader
from watchdog.store.scope import Scope
from watchdog.store.snoozes import Snoozes
from watchdog.text import count, span, when
from watchdog.wording import bill as bill_wording

T = TypeVar("T")

HELP = {
    "status": "the fleet, worst first",
    "why": "NAME: why it did or did not alert, with a chart. It may have ended",
    "snooze": "NAME DURATION: silence it for a time, such as 90m or 2d",
    "unsnooze": "NAME: end a snooze",
    "report": "the last week's waste; or give a time, such as 24h",
    "help": "this list",
}
_AS_A_REPLY = "In a reply to an alert, leave NAME out."


class Answer(NamedTuple):
    """The reply to a command, and the id of a workload whose chart is to follow it."""

    lines: list[str]
    chart_of: str | None = None


class Question(NamedTuple):
    """A command, and who sent it."""

    command: str
    rest: str
    who: str
    scope: Scope = Scope()
    """The workloads that its sender may see."""
    replied_to: Sequence[Subject] = ()
    """The workloads of the alert that it was sent in reply to."""


class Commands:
    """Answers each command from the stored state. None of them can change a machine."""

    def __init__(self, config: Config, snoozes: Snoozes, zone: tzinfo) -> None:
        self._state_dir = config.settings.state_dir
        self._rules = config.rules
        self._snoozes = snoozes
        self._zone = zone
        self._people = config.people

    def until(self, epoch: float) -> str:
        return datetime.fromtimestamp(epoch, self._zone).strftime("%a %H:%M %Z")

    async def answer(self, question: Question, now: float) -> Answer:
        command, rest = question.command, question.rest
        # With no persons, a reply stands in for a missing name and no more.
        shown = replied_scope(question.scope, question.replied_to) if self._people else question.scope
        try:
            match command:
                case "status":
                    return Answer(await self.look(lambda reader: self._status(reader, shown, now), shown))
                case "report":
                    seconds = _duration(rest or "7d")
                    summary = await self.look(lambda reader: bill.summary(reader, seconds, now), shown)
                    return Answer([*_whose(shown), *bill_wording.summary(summary)])
                case "why" if rest or question.replied_to:
                    target = await self._target(question, rest)
                    view = View(now, brief=True, zone=self._zone, with_errors=question.scope.owners is None)
                    return await self.look(lambda reader: self._why(reader, target, view), target.scope)
                case "snooze" if len(rest.split()) > (0 if question.replied_to else 1):
                    return Answer([await self._snooze(question, now)])
                case "unsnooze" if rest or question.replied_to:
                    target = await self._target(question, rest)
                    await self._snoozes.unsnooze(target.lineages)
                    ended = f"{question.who} ended any snooze of {target.title}"
                    return Answer([f"🔔 {ended}. An alert that is still true comes back."])
                case "why" | "snooze" | "unsnooze":
                    return Answer([f"/{command} {HELP[command]}", _AS_A_REPLY])
        except SeveralOwners as error:
            return Answer(error.choices(command))
        except WatchdogError as error:
            return Answer([str(error)[:1].upper() + str(error)[1:]])
        return Answer(
            [
                *(f"/{name} {text}" for name, text in HELP.items()),
                _AS_A_REPLY,
                "Nothing here can change a machine.",
            ]
        )

    async def look(self, read: Callable[[StateReader], T], scope: Scope) -> T:
        def look() -> T:
            with StateReader(self._state_dir) as reader:
                scope.narrow(reader)
                return read(reader)

        return await anyio.to_thread.run_sync(look, abandon_on_cancel=True)

    async def _target(self, question: Question, name: str, after: str = "") -> Target:
        lookup = Lookup(self._state_dir, self._people, with_ended=question.command == "why")
        find = partial(find_target, lookup, question.scope, question.replied_to, name, after)
        return await anyio.to_thread.run_sync(find, abandon_on_cancel=True)

    async def _snooze(self, question: Question, now: float) -> str:
        # A name and a duration can both hold spaces. The duration is the shortest ending that is one.
        words = question.rest.split()
        cut = next((n for n in range(len(words) - 1, 0, -1) if words[n][0].isdigit()), len(words) - 1)
        while cut > 1 and _is_duration(words[cut - 1]):
            cut -= 1
        if question.replied_to and _is_duration(question.rest):
            cut = 0
        name, duration = " ".join(words[:cut]), " ".join(words[cut:])
        seconds, target = _duration(duration), await self._target(question, name, duration)
        await self._snoozes.snooze(target.lineages, seconds, question.who, now)
        several = when(name and len(target.lineages) > 1, f" ({count(len(target.lineages), 'workload')})")
        until = self.until(now + seconds)
        return f"🔕 {question.who} snoozed {target.title}{several} for {span(seconds)}, until {until}."

    def _status(self, reader: StateReader, scope: Scope, now: float) -> list[str]:
        return [
            *_whose(scope),
            *brief_status.lines(reader, now, self.until, with_errors=scope.owners is None),
        ]

    def _why(self, reader: StateReader, target: Target, view: View) -> Answer:
        first, *others = explain.find(reader, target.name)
        sections = first.explain(lambda: self._rules, view).sections
        lines = [
            when(not n, f"{title}: ") + line
            for title, part in sections.items()
            for n, line in enumerate(part)
        ]
        alike = "have this name" if target.name else "are in that alert"
        if others and first.row["state"] == "ended":
            ids = ", ".join(dict.fromkeys(each.row["provider_id"] or each.row["id"] for each in others[:5]))
            lines.append(f"This one ended last. Before it: {ids}{when(others[5:], ' and more')}.")
        elif others:
            lines.append(f"{len(others)} more {alike}; this is the worst.")
        return Answer([first.row["name"], *lines], first.row["id"])


def _whose(scope: Scope) -> list[str]:
    """Returns the line that says that an answer is not about the whole fleet, if it is not."""
    limits = when(scope.owners, f" of {', '.join(scope.owners or ())}") + when(
        scope.lineages, " in that alert"
    )
    return [f"Only the workloads{limits}:"] if limits else []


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
