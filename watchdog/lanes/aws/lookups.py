"""What an instance's own row does not say: the GPUs of its type, its spot price, the end of its Capacity Block."""

import math
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.aws import instance_types
from watchdog.lanes.aws.api import Ec2
from watchdog.lanes.aws.instance_types import Gpus
from watchdog.lanes.aws.replies import Instance

T = TypeVar("T")

# Spot prices move a few times a day, and a Capacity Block can be extended.
_FRESH_SECONDS = 3600
_RETRY_SECONDS = 300
# After a failure that took this long the others wait too, or together they would hold the listing up.
_SLOW_SECONDS = 10
# AWS starts to end a block's instances this long before the block ends.
_BLOCK_MARGIN = 30 * 60


class _Entry(NamedTuple):
    """How the latest look-up of one key went."""

    ask_at: float
    error: str | None


class _Cache(Generic[T]):
    """Answers that are asked for again when they are old. One that cannot be renewed is kept."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: dict[Hashable, _Entry] = {}
        self._stalled = _Entry(0, None)
        self.values: dict[Hashable, T] = {}

    async def get(self, key: Hashable, ask: Callable[[], Awaitable[T]]) -> tuple[T | None, str | None]:
        """Returns the last answer if there ever was one, and why the latest look-up failed if it did."""
        now = anyio.current_time()
        entry = self._entries.get(key, _Entry(0, None))
        if entry.ask_at <= now < self._stalled.ask_at:
            entry = self._stalled
        elif entry.ask_at <= now:
            try:
                self.values[key] = await ask()
                entry = self._entries[key] = _Entry(now + self._seconds, None)
            except WatchdogError as error:
                entry = self._entries[key] = _Entry(now + _RETRY_SECONDS, str(error))
                if anyio.current_time() - now >= _SLOW_SECONDS:
                    self._stalled = entry
        return self.values.get(key), entry.error


class Details(NamedTuple):
    """What is known of an instance beyond its row."""

    gpus: Gpus
    price: float | None
    price_is_estimate: bool
    deadline: float | None
    gaps: tuple[str, ...]
    """What could not be found out, and why."""


class Lookups:
    """Asks one region for details. A failure costs that detail, and never the listing."""

    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._types = _Cache[Gpus](math.inf)
        self._prices = _Cache[float](_FRESH_SECONDS)
        self._ends = _Cache[float | None](_FRESH_SECONDS)

    def gpus_without_asking(self, instance_type: str) -> Gpus:
        known = instance_types.known_gpus(instance_type) or self._types.values.get(instance_type)
        return known or instance_types.guessed_gpus(instance_type)

    async def gpus(self, instance_type: str) -> tuple[Gpus, str | None]:
        """Returns a type's GPUs, and why that is only a guess if it is."""

        async def ask() -> Gpus:
            return instance_types.described_gpus(await self._ec2.instance_type(instance_type))

        why = None
        if not instance_types.known_gpus(instance_type):
            _, why = await self._types.get(instance_type, ask)
        return self.gpus_without_asking(instance_type), why

    async def details(self, instance: Instance) -> Details:
        kind, zone, windows = (
            instance.instance_type,
            instance.placement.availability_zone,
            instance.is_windows,
        )
        gpus, why = await self.gpus(kind)
        gaps = [f"{kind} is taken to have GPUs by its name alone: {why}"] if why else []
        price, is_estimate, deadline = instance_types.list_price(kind), True, None
        if instance.instance_lifecycle == "spot":
            price, why = await self._prices.get(
                (kind, zone, windows), lambda: self._ec2.spot_price(kind, zone, windows=windows)
            )
            is_estimate = bool(why)
            gaps += [f"the spot price cannot be read: {why}"] if why else []
        elif instance.instance_lifecycle == "capacity-block" and (block := instance.capacity_reservation_id):
            end, why = await self._ends.get(block, lambda: self._ec2.reservation_end(block))
            deadline = end - _BLOCK_MARGIN if end else None
            gaps += [f"the end of the Capacity Block cannot be read: {why}"] if why else []
        return Details(gpus, price if price and price > 0 else None, is_estimate, deadline, tuple(gaps))
