"""A message as lines of plain pieces, which become Telegram's HTML or plain text only at the end."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

from watchdog.text import clean, when


@dataclass(frozen=True)
class Bold:
    text: str


@dataclass(frozen=True)
class Link:
    text: str
    url: str


Piece = str | Bold | Link
Line = Sequence[Piece]
Text = list[Line]

# The longest piece is an error's text, which is cut to this already.
_LONGEST_PIECE = 700


def dotted(*pieces: Piece | None) -> Line:
    """The pieces that are not empty, with dots between them."""
    return [part for piece in pieces if piece for part in (" · ", piece)][1:]


def as_html(text: Text) -> str:
    return "\n".join("".join(map(_html, line)) for line in text if line)


def as_plain(text: Text) -> str:
    return "\n".join("".join(map(_plain, line)) for line in text if line)


def _safe(text: str) -> str:
    """Shortened before it is escaped, so that no cut can break a tag or an entity."""
    return (
        when(text.startswith(" "), " ")
        + clean(text, _LONGEST_PIECE)
        + when(len(text) > 1 and text[-1] == " ", " ")
    )


def _html(piece: Piece) -> str:
    if isinstance(piece, str):
        return html.escape(_safe(piece), quote=False)
    if isinstance(piece, Bold):
        return f"<b>{_html(piece.text)}</b>"
    return f'<a href="{html.escape(piece.url)}">{_html(piece.text)}</a>'


def _plain(piece: Piece) -> str:
    if isinstance(piece, Link):
        return piece.url
    return _safe(piece if isinstance(piece, str) else piece.text)


def fitted(lines: Sequence[str]) -> str:
    """As many whole lines as one plain message can hold."""
    kept, room = [], 4000
    for line in (clean(line, _LONGEST_PIECE) for line in lines):
        room -= len(line.encode("utf-16-le")) // 2 + 1
        kept.append(line if room >= 0 else "…")
        if room < 0:
            break
    return "\n".join(kept)
