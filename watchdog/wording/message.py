"""A message as lines of plain pieces. Each destination adds its own markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from watchdog.model import Kind
from watchdog.text import clean, when

# The longest piece is an error's text, which is cut to this already.
LONGEST_PIECE = 700


@dataclass(frozen=True)
class Strong:
    """Text that should stand out, such as a workload's name."""

    text: str


@dataclass(frozen=True)
class Link:
    """Text that leads to an address."""

    text: str
    url: str


Piece = str | Strong | Link
Line = Sequence[Piece]
BLANK: Line = (" ",)
"""A line that is kept empty on purpose."""


@dataclass(frozen=True)
class Message:
    """What a person reads. The title and the first line are all that a lock screen shows."""

    icon: str
    title: Line
    lines: Sequence[Line] = ()
    advice: str = ""
    footnotes: Sequence[str] = ()
    kind: Kind | None = None
    cause: str = ""
    """The error behind it, by which a list of many alerts groups them."""
    essentials: Sequence[str | Link] = ()
    """What a list of many alerts must keep of it beside the title, because no later message will say it."""

    def all_lines(self) -> list[Line]:
        """Returns the whole message from top to bottom, without empty lines."""
        tag = when(self.kind, f"[{self.kind}]")
        ending = ([text] for text in (self.advice, *self.footnotes, tag))
        return [line for line in ([f"{self.icon} ", *self.title], *self.lines, *ending) if any(line)]

    @property
    def headline(self) -> str:
        return plain_line([f"{self.icon} ", *self.title])


def dotted(*pieces: Piece | None) -> Line:
    """Returns the pieces that are not empty, with dots between them."""
    return [part for piece in pieces if piece for part in (" · ", piece)][1:]


def one_each(texts: Iterable[str]) -> list[Line]:
    """Returns a line for each text."""
    return [[text] for text in texts]


def printable(text: str) -> str:
    """Cleans and shortens a piece, but keeps the spaces that part it from its neighbours."""
    ends_in_space = len(text) > 1 and text[-1] == " "
    return when(text.startswith(" "), " ") + clean(text, LONGEST_PIECE) + when(ends_in_space, " ")


def plain_line(line: Line) -> str:
    """Returns a line as plain text, in which a link is its address."""
    return "".join(
        piece.url if isinstance(piece, Link) else printable(piece if isinstance(piece, str) else piece.text)
        for piece in line
    )


def plain_text(message: Message) -> str:
    return "\n".join(map(plain_line, message.all_lines()))


def length(text: str) -> int:
    """Returns the room that a line takes in UTF-16 units, as chat services count it, with its line break."""
    return len(text.encode("utf-16-le")) // 2 + 1
