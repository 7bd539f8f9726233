"""Works out which workloads a command means: from a name, from OWNER/NAME, or from the alert that it replies to."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from watchdog.config.people import People
from watchdog.errors import WatchdogError
from watchdog.model import Subject
from watchdog.reports import explain
from watchdog.store import queries
from watchdog.store.reader import StateReader
from watchdog.store.schema import StoreError
from watchdog.store.scope import Scope, present_owners
from watchdog.text import count, when

_EVERYONE, _NOBODY = "*", "-"
_MOST_CHOICES = 20


class Target(NamedTuple):
    """The workloads that a command is about."""

    title: str
    name: str
    """What finds them within `scope`. It is empty if they are all of it."""
    scope: Scope
    lineages: list[str]


class Lookup(NamedTuple):
    """Where a name is looked for."""

    state_dir: Path
    people: People
    with_ended: bool
    """Workloads that have ended count too. The target then has no `lineages`."""


class SeveralOwners(WatchdogError):
    """Workloads of several people have a name, so the command has to say whose it means."""

    def __init__(self, name: str, after: str, by_owner: dict[str, list[dict[str, Any]]]) -> None:
        super().__init__(f"{len(by_owner)} owners have a workload called {name}. Which do you mean?")
        self._ending = name + when(after, f" {after}")
        self._by_owner = by_owner

    def choices(self, command: str) -> list[str]:
        """Returns the question, and a command for each answer."""
        lines = [
            f"/{command} {owner}/{self._ending} – {_described(rows)}"
            for owner, rows in sorted(self._by_owner.items())[:_MOST_CHOICES]
        ]
        return [str(self), *lines, f"/{command} {_EVERYONE}/{self._ending} – all of them"]


def _described(rows: list[dict[str, Any]]) -> str:
    return f"{rows[0]['state']}, on {rows[0]['lane']}" if len(rows) == 1 else count(len(rows), "workload")


def replied_scope(scope: Scope, replied_to: Sequence[Subject]) -> Scope:
    return Scope(scope.owners, [each.lineage for each in replied_to] or None)


def find_target(lookup: Lookup, scope: Scope, replied_to: Sequence[Subject], name: str, after: str) -> Target:
    """`after` is the rest of the command. An error names nothing outside `scope`."""
    state_dir, people, with_ended = lookup

    def named(name_there: str, within: Scope, *, may_ask: bool = True) -> Target:
        with StateReader(state_dir) as reader:
            within.narrow(reader)
            if with_ended:
                lineages, rows = [], [each.row for each in explain.find(reader, name_there)]
            else:
                lineages, rows = queries.lineages(reader, name_there), _running(reader, name_there)
            if may_ask and people and len(by_owner := _by_owner(rows, people)) > 1:
                raise SeveralOwners(name, after, by_owner)
        return Target(name, name_there, within, lineages)

    if not name:
        return _replied(state_dir, scope, replied_to)
    # These say more than the name alone. If they find nothing, the name is taken as it is.
    closer = [(name, replied_scope(scope, replied_to), True)] if people and replied_to else []
    owner, _, rest = name.partition("/")
    if rest and people:
        closer.append((rest, _of_owner(owner, scope, people), False))
    for name_there, within, may_ask in closer:
        try:
            return named(name_there, within, may_ask=may_ask)
        except SeveralOwners:
            raise
        except WatchdogError:
            continue
    try:
        return named(name, scope)
    except (SeveralOwners, StoreError):
        raise
    except WatchdogError as error:
        raise WatchdogError(when(scope.owners, "among yours, ") + str(error)) from None


def _replied(state_dir: Path, scope: Scope, replied_to: Sequence[Subject]) -> Target:
    with StateReader(state_dir) as reader:
        owners = present_owners(reader)
    theirs = [each for each in replied_to if scope.has_owner(owners.get(each.lineage) or each.owner)]
    if not theirs:
        raise WatchdogError("that is not yours. Its owner or an admin can answer it.")
    title = theirs[0].name if len(theirs) == 1 else count(len(theirs), "workload")
    # Only by lineage: a shared host has no owner, though its alert names whoever held the cards.
    return Target(title, "", replied_scope(Scope(), theirs), [each.lineage for each in theirs])


def _of_owner(owner: str, scope: Scope, people: People) -> Scope:
    if owner == _EVERYONE:
        return scope
    person = people.of(owner)
    names = person.owners if person else ("" if owner == _NOBODY else owner,)
    return Scope([name for name in names if scope.has_owner(name)])


def _running(reader: StateReader, name: str) -> list[dict[str, Any]]:
    try:
        return queries.find(reader, name)
    except WatchdogError:
        return []


def _by_owner(rows: list[dict[str, Any]], people: People) -> dict[str, list[dict[str, Any]]]:
    """All of one person's names are one owner."""
    groups = defaultdict(list)
    for row in rows:
        person = people.of(row["owner"])
        groups[person.owners[0] if person else row["owner"] or _NOBODY].append(row)
    return groups
