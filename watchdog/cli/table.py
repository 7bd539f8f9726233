"""Lays out rows in columns."""

from collections.abc import Sequence
from unicodedata import combining, east_asian_width

import click

from watchdog.text import clean

Cell = str | tuple[str, str | None]
"""Text, or text and its colour."""


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[Cell]], *, right: Sequence[str] = ()
) -> None:
    """The columns named in `right` are aligned that way. No cell is cut to fit the terminal."""
    cells = [[(c, None) if isinstance(c, str) else c for c in row] for row in (headings, *rows)]
    texts = [[clean(text, 700) for text, _ in row] for row in cells]
    widths = [max(_width(row[column]) for row in texts) for column in range(len(headings))]
    lines = []
    for row, styled in zip(texts, cells, strict=True):
        parts = []
        for text, (_, colour), width, heading in zip(row, styled, widths, headings, strict=True):
            gap, shown = " " * (width - _width(text)), click.style(text, fg=colour) if colour else text
            parts.append(gap + shown if heading in right else shown + gap)
        lines.append("  ".join(parts).rstrip())
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in "WF" else 0 if combining(c) else 1 for c in text)
