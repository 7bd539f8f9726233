"""Turns a message into Telegram's HTML, and gives it its buttons."""

import html
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from watchdog.config.people import People
from watchdog.destinations.telegram.api import NO_PREVIEW
from watchdog.frozen import replace
from watchdog.model import Alert, Condition, Kind
from watchdog.model.delivery import Channel
from watchdog.text import clean
from watchdog.wording.message import (
    LONGEST_PIECE,
    Link,
    Message,
    Piece,
    Strong,
    dotted,
    length,
    plain_text,
    printable,
)

BUTTONS = {"on-it": "On it", "snooze:1": "Snooze 1 h", "snooze:8": "Snooze 8 h"}
# A list of many alerts has room for these. Every owner gets their own copy besides.
_MOST_MENTIONS = 10
_ANSWERABLE = (
    Condition.IDLE,
    Condition.CRASH_LOOP,
    Condition.PARTIAL_IDLE,
    Condition.LOW_USE,
    Condition.UNUSED_RUNS,
    Condition.HANG,
    Condition.FAULT,
    Condition.UNOBSERVABLE,
    Condition.LINGERING,
)

# Telegram makes a mention, a command or a link of these even in escaped text, though not in code.
# A bare host name is left alone: it is what many workloads are called.
_LIVE = re.compile(
    r"((?<!\w)@\w{3,}|(?<![\w/<])/\w++(?!/)(?:@\w+)?"
    r"|(?<![\w./-])(?:(?:https?|ftp|tg|ton)://\S*[\w/]|(?:[\w-]++\.)+[^\W\d_]{2,}/\S*[\w/]))",
    re.IGNORECASE,
)


def mentions(owners: Iterable[str | None], people: People, chat: Channel) -> list[Link]:
    """Returns a mention of each owner who is on Telegram, unless the chat is their own."""
    users: dict[int, str] = {}
    for owner in owners:
        if owner and (person := people.of(owner)) and person.telegram and person.telegram != chat:
            users.setdefault(person.telegram, clean(owner, 24))
    return [Link(owner, f"tg://user?id={user}") for user, owner in users.items()][:_MOST_MENTIONS]


def html_fields(message: Message, owners: Sequence[Link] = ()) -> dict[str, Any]:
    """Returns the fields of a request that sends or edits a message, and mentions these owners."""
    if owners:
        message = replace(message, lines=[*message.lines, ["For ", *dotted(*owners)]])
    return NO_PREVIEW | {"text": as_html(message), "parse_mode": "HTML"}


def plain_fields(message: Message) -> dict[str, Any]:
    """Returns the same without markup, for a message whose HTML was turned down."""
    links = [piece.url for line in message.all_lines() for piece in line if isinstance(piece, Link)]
    return text_fields(plain_text(message)[:2000], keep=links)


def text_fields(text: str, keep: Collection[str] = ()) -> dict[str, Any]:
    """Returns the fields for plain text, in which nothing can be tapped or pings anyone but the words in `keep`."""
    code = [
        {"type": "code", "offset": length(text[: word.start()]) - 1, "length": length(word[0]) - 1}
        for word in _LIVE.finditer(text)
        if word[0] not in keep
    ]
    return NO_PREVIEW | {"text": text} | ({"entities": code} if code else {})


def as_html(message: Message) -> str:
    return "\n".join("".join(map(_html, line)) for line in message.all_lines())


def _html(piece: Piece) -> str:
    if isinstance(piece, str):
        # It is shortened before it is escaped, so that no cut can break an entity.
        parts = _LIVE.split(printable(piece))
        return "".join(
            f"<code>{_escaped(part)}</code>" if n % 2 else _escaped(part) for n, part in enumerate(parts)
        )
    if isinstance(piece, Strong):
        return f"<b>{_html(piece.text)}</b>"
    return f'<a href="{html.escape(piece.url)}">{_escaped(printable(piece.text))}</a>'


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def keyboard(alert: Alert) -> dict[str, Any]:
    """Returns the fields that put buttons under a message, if its alert can be answered."""
    if alert.kind is Kind.RESOLVED or alert.condition not in _ANSWERABLE:
        return {}
    buttons = [{"text": text, "callback_data": data} for data, text in BUTTONS.items()]
    return {"reply_markup": {"inline_keyboard": [buttons]}}


def fitted(lines: Sequence[str]) -> str:
    """Returns as many whole lines as one plain message can hold."""
    kept, room = [], 4000
    for line in (clean(line, LONGEST_PIECE) for line in lines):
        room -= length(line)
        kept.append(line if room >= 0 else "…")
        if room < 0:
            break
    return "\n".join(kept)
