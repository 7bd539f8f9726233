"""Follows a provider's list to its last page."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES

T = TypeVar("T")


async def all_pages(page: Callable[[str], Awaitable[tuple[Sequence[T], str]]], what: str) -> list[T]:
    """Returns the rows of every page, or raises. An empty page is not the end.

    `page` takes a page's token, and returns its rows and the next token. The first and the last token are empty.
    """
    rows: list[T] = []
    token, seen = "", {""}
    while len(seen) <= MOST_PAGES:
        more, token = await page(token)
        rows += more
        if not token:
            return rows
        if token in seen:
            break
        seen.add(token)
    raise WatchdogError(f"{what} never came to its last page.")
