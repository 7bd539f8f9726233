"""`[[person]]`: joins the names that lanes know someone by to the places where they can be reached."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from watchdog.config.table import Table
from watchdog.config.values import Words
from watchdog.text import clean

# No quotes, spaces, commas or angle brackets, so that it is always one recipient and never a second header.
_ADDRESS = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+'=-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")


def _owners(names: tuple[str, ...]) -> tuple[str, ...]:
    if any("," in name or "*" in name for name in names):
        raise ValueError('takes whole names, each in its own quotes. Write a list like ["ada", "ada_l"].')
    return tuple(dict.fromkeys(names))


def _telegram_id(value: object) -> int:
    text = str(value).strip()
    if re.fullmatch(r"-[0-9]+", text):
        raise ValueError("is a group, not a person. To send an owner's alerts there, use a rule's chat_id.")
    if not re.fullmatch(r"[0-9]{1,18}", text) or not int(text):
        raise ValueError("is not a Telegram user id. Write the number that the bot gives them for /start.")
    return int(text)


def _slack_id(text: str) -> str:
    if not re.fullmatch(r"[UW][A-Z0-9]{2,}", text.strip()):
        raise ValueError('is not a Slack member id, like "U012AB3CD". Their profile has "Copy member ID".')
    return text.strip()


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text.strip()):
        raise ValueError('is not one e-mail address. Write it bare, like "ada@example.org".')
    return text.strip()


class Person(Table):
    """Someone who owns workloads, or who looks after everyone's."""

    owners: Annotated[Words, AfterValidator(_owners)] = ()
    """The names that lanes and rules give as the owner of this person's workloads."""
    telegram: Annotated[int, BeforeValidator(_telegram_id)] | None = None
    """Their user id, which is also the id of their own chat with the bot."""
    slack: Annotated[str, AfterValidator(_slack_id)] | None = None
    email: Annotated[str, AfterValidator(_address)] | None = None
    admin: bool = False
    """They may see and snooze every workload."""


class People:
    """All the persons of a config. It is false if there are none."""

    def __init__(self, persons: Iterable[Person] = ()) -> None:
        self._persons = tuple(persons)
        self._by_owner = {owner: person for person in self._persons for owner in person.owners}

    def __iter__(self) -> Iterator[Person]:
        return iter(self._persons)

    def __len__(self) -> int:
        return len(self._persons)

    def of(self, owner: str | None) -> Person | None:
        """Returns the person behind a workload's `owner`, if the config has one."""
        return self._by_owner.get(owner or "")


def mistakes(tables: Iterable[tuple[str, dict[str, Any]]]) -> Iterator[str]:
    """Yields what is wrong between persons. It gets their tables unchecked, each with its name."""
    owners: dict[str, str] = {}
    for key, table in tables:
        given = table.get("owners", [])
        if not given and not table.get("admin"):
            yield f'{key}.owners is missing. Add the names that their workloads have as owner, like ["ada"].'
        for name in given if isinstance(given, list) else [given]:
            if isinstance(name, str) and (first := owners.setdefault(name.strip(), key)) != key:
                yield f'{key}.owners has "{clean(name)}", as {first} has. Give each name to one person.'
