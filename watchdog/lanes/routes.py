"""Chooses among a cloud machine's addresses."""

from collections.abc import Sequence
from typing import Literal

from watchdog.model import Route


def routes_for(
    connect: Literal["auto", "external", "internal"],
    external: str | None,
    internal: str | None,
    others: Sequence[Route] = (),
) -> tuple[Route, ...]:
    """Returns the ways in that a table's `connect` allows, in order. `others` are for `auto` alone."""
    outer, inner = ([Route(address)] if address else [] for address in (external, internal))
    # Every default network uses the same private addresses, so from elsewhere one can be another machine.
    guess = [Route(internal, guess=True)] if internal else []
    auto = [*outer, *guess, *others, *([] if outer else inner)]
    return tuple({"external": outer, "internal": inner, "auto": auto}[connect])


def no_route(connect: str) -> str:
    """Returns the obstacle of a machine for which there are none."""
    return f'the VM has no address that connect = "{connect}" allows.'
