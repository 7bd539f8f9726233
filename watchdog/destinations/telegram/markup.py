"""Turns a message into Telegram's HTML, and gives it its buttons."""

import html
from collections.abc import Sequence
from typing import Any

from watchdog.model import Alert, Condition, Kind
from watchdog.text import clean
from watchdog.wording.message import LONGEST_PIECE, Message, Piece, Strong, length, printable

BUTTONS = {"on-it": "On it", "snooze:1": "Snooze 1 h", "snooze:8": "Snooze 8 h"}
_ANSWERABLE = (
    Condition.IDLE,
    Condition.CRASH_LOOP,
    Condition.PARTIAL_IDLE,
    Condition.HANG,
    Condition.FAULT,
    Condition.UNOBSERVABLE,
    Condition.LINGERING,
)


def as_html(message: Message) -> str:
    return "\n".join("".join(map(_html, line)) for line in message.all_lines())


def _html(piece: Piece) -> str:
    if isinstance(piece, str):
        # It is shortened before it is escaped, so that no cut can break an entity.
        return html.escape(printable(piece), quote=False)
    if isinstance(piece, Strong):
        return f"<b>{_html(piece.text)}</b>"
    return f'<a href="{html.escape(piece.url)}">{_html(piece.text)}</a>'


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
