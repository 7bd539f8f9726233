"""Parses a command's output as it arrives, so that memory follows what is kept of it and not its size."""

import codecs
from collections.abc import Callable, Sized

from watchdog.errors import WatchdogError

Take = Callable[[str, bool], int]
"""Parses the whole records at the start of a text, and returns where they end. The flag says that no more follows."""

# In text form, a job on 10,000 nodes takes about 1 MB.
LONGEST_RECORD = 64 * 1024 * 1024
# Slurm's guide to high throughput ends at 500,000 jobs in all, and no cluster runs 200,000 that have GPUs.
MOST_RUNNING, MOST_WAITING = 200_000, 500_000
# This much is parsed in a few milliseconds.
_BATCH = 128 * 1024
# Enough for what a command that fails has to say.
_ENDS = 2000


class Feed:
    """Hands the output of one command to a parser, a batch at a time."""

    def __init__(self, take: Take) -> None:
        self._take = take
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: list[str] = []
        self._size = 0
        self._due = _BATCH
        self.head = self.tail = ""
        """How the output starts and ends."""

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.head += text[: _ENDS - len(self.head)]
        self.tail = (self.tail + text[-_ENDS:])[-_ENDS:]
        self._pieces.append(text)
        self._size += len(text)
        if self._size >= self._due:
            self._parse(last=False)

    def finish(self) -> None:
        self._pieces.append(self._decoder.decode(b"", final=True))
        self._parse(last=True)

    def _parse(self, *, last: bool) -> None:
        text, self._pieces = "".join(self._pieces), []
        rest = text[self._take(text, last) :]
        if len(rest) >= LONGEST_RECORD:
            raise WatchdogError(
                f"Slurm's command printed {LONGEST_RECORD >> 20} MB that are no listing. Check login, and its PATH."
            )
        # A long record is tried again only when there is twice as much of it.
        self._pieces, self._size, self._due = [rest], len(rest), min(2 * len(rest) + _BATCH, LONGEST_RECORD)


def lines_end(text: str, last: bool) -> int:
    """Returns where the whole lines end."""
    return len(text) if last else text.rfind("\n") + 1


def whole_rows(text: str, separator: str, columns: int) -> tuple[list[list[str]], int]:
    """Returns the rows in which a separator has ended each cell, and where they end."""
    cells = text.split(separator)
    whole = (len(cells) - 1) // columns * columns
    rows = [cells[first : first + columns] for first in range(0, whole, columns)]
    return rows, len(text) - len(separator.join(cells[whole:]))


def refuse_over(most: int, what: str, *kept: Sized) -> None:
    if sum(map(len, kept)) > most:
        raise WatchdogError(f"Slurm lists over {most:,} {what}, which is more than one watchdog can hold.")
