"""The keys that name a destination and choose the alerts that it gets."""

from collections.abc import Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from watchdog.config.cross_keys import tables_in
from watchdog.config.schema import DestinationTable, MatchTable
from watchdog.config.values import Line, Words
from watchdog.model import Alert, Kind, Subject
from watchdog.policy.thresholds import Layer, Rule


def _kinds(globs: tuple[str, ...]) -> tuple[str, ...]:
    kinds = [kind.value for kind in Kind]
    for glob in globs:
        if not any(fnmatchcase(kind, glob) for kind in kinds):
            close = get_close_matches(glob, kinds, 1, 0)[0]
            raise ValueError(f'has "{glob}", which matches no kind of alert. Did you mean "{close}"?')
    if not set(globs) - {Kind.RESOLVED}:
        raise ValueError("lets nothing through. Name the kinds that you want; their resolutions follow them.")
    return globs


class FilteredTable(DestinationTable):
    """A destination's name, and its filters. An alert has to pass all three."""

    name: Line | None = None
    match: MatchTable = Field(default_factory=MatchTable)
    kinds: Annotated[Words, AfterValidator(_kinds)] = ("*",)
    loud_only: bool = False

    def takes(self, alert: Alert) -> bool:
        return (
            (alert.loud or not self.loud_only)
            and any(fnmatchcase(alert.kind, glob) for glob in self.kinds)
            and self.matches(alert.subject)
        )

    def matches(self, subject: Subject) -> bool:
        return self._rule.matches(subject)

    @cached_property
    def _rule(self) -> Rule:
        return self.match.as_rule(Layer(self.title, {}))

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        yield from super().mistakes(key, table, config)
        # The outbox knows a destination by its name alone, so two of different types cannot share one either.
        for other in FilteredTable.__subclasses__():
            for other_key, each in tables_in(config, other.section, repeats=other.repeats):
                if other is not cls and "name" in table and _name(table, cls) == _name(each, other):
                    yield f"{key}.name is also the name of {other_key}. Give each destination its own."


def _name(table: dict[str, Any], kind: type[DestinationTable]) -> str:
    return str(table.get("name", kind.section)).strip()


def takes(table: DestinationTable, alert: Alert) -> bool:
    """Whether an alert passes a destination's filters, if it has any."""
    return not isinstance(table, FilteredTable) or table.takes(alert)


def takes_all(table: DestinationTable) -> bool:
    if not isinstance(table, FilteredTable):
        return True
    return not table.loud_only and "*" in table.kinds and not table.match.model_fields_set
