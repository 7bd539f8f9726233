"""Follows a provider's list to its last page."""

import pickle
import zlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Generic, TypeVar

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES

T = TypeVar("T")
# Rows are much alike, so this is hundreds of thousands of machines.
_MOST_PACKED = 200 * 1024 * 1024


class PackedRows(Generic[T]):
    """The rows of a list so far, compressed. As objects, those of a list that never ends would take gigabytes."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._pages: list[bytes] = []
        self._size = 0

    def add(self, rows: Iterable[T]) -> None:
        self._pages.append(zlib.compress(pickle.dumps(list(rows)), 1))
        self._size += len(self._pages[-1])
        if self._size > _MOST_PACKED:
            raise WatchdogError(
                f"{self._what} is over {_MOST_PACKED >> 20} MB, even compressed. Check api_url."
            )

    def unpacked(self) -> list[T]:
        return [row for page in self._pages for row in pickle.loads(zlib.decompress(page))]


async def all_pages(page: Callable[[str], Awaitable[tuple[Sequence[T], str]]], what: str) -> list[T]:
    """Returns the rows of every page, or raises. An empty page is not the end.

    `page` takes a page's token, and returns its rows and the next token. The first and the last token are empty.
    """
    rows = PackedRows[T](what)
    token, seen = "", {""}
    while len(seen) <= MOST_PAGES:
        more, token = await page(token)
        rows.add(more)
        if not token:
            return rows.unpacked()
        if token in seen:
            break
        seen.add(token)
    raise WatchdogError(f"{what} never came to its last page.")
