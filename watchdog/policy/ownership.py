"""One card, one owner. Two lanes can see one machine: Slurm on GCP, or a VM that is also a listed host.

Cards are matched by UUID, and go to the innermost workload that has them: a job, then a pod, then a VM, and
last a listed host. Between two of one level, the one with fewer cards runs inside the other.
"""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from watchdog.frozen import replace
from watchdog.model import Workload
from watchdog.model.workload import Level

_RANKS = {level: rank for rank, level in enumerate(get_args(Level))}
_NONE: frozenset[str] = frozenset()


class _Claim(NamedTuple):
    """One workload's claim on a card. Claims sort in the order in which they win."""

    rank: int
    size: int
    age: float
    """Minus its start time: of two that are otherwise alike, the later one was started inside the earlier."""
    id: str
    lane: str
    usd_per_hour: float | None
    """For one card, or for a machine that is matched by its address."""
    estimate: bool


def _address(workload: Workload) -> tuple[str, ...]:
    """Returns a key that stands for the cards of a whole machine that has never shown any."""
    shares = workload.access.shares
    if len(shares) != 1 or shares[0].count is not None:
        return ()
    endpoint = shares[0].endpoint
    return (f"{endpoint.ssh.jump} {endpoint.host}:{endpoint.ssh.port or 22}",)


def _parts(workload: Workload, cards: Sequence[str]) -> int:
    """Returns how many things a workload claims: its cards, or one machine."""
    return 1 if cards and cards == _address(workload) else workload.gpu_count or len(cards)


class Owners:
    """Knows which workloads have shown which cards, and divides the cards that several lanes see."""

    def __init__(self) -> None:
        self._claims: dict[str, tuple[_Claim, ...]] = {}
        self._held: dict[str, tuple[Workload, Sequence[str]]] = {}
        self._contested: set[str] = set()

    def claim(self, workload: Workload, cards: Sequence[str]) -> None:
        cards, held = cards or _address(workload), self._held.get(workload.id)
        if held and held[0] is workload and held[1] == cards:
            return
        self.release(workload.id)
        self._held[workload.id] = workload, cards
        count = _parts(workload, cards)
        price = workload.usd_per_hour / count if workload.usd_per_hour and count else None
        order = _RANKS[workload.level], count, -(workload.started or 0)
        claim = _Claim(*order, workload.id, workload.lane, price, workload.price_is_estimate)
        for card in set(cards):
            self._set(card, tuple(sorted((*self._claims.get(card, ()), claim))))

    def release(self, workload_id: str) -> None:
        for card in set(self._held.pop(workload_id, (None, ()))[1]):
            self._set(card, tuple(claim for claim in self._claims[card] if claim.id != workload_id))

    def split(self, workload_id: str) -> tuple[Workload, frozenset[str]]:
        """Returns the part of a workload that is its own, and the cards that are another's."""
        workload, cards = self._held[workload_id]
        if self._contested.isdisjoint(cards):
            return workload, _NONE
        contested = [(card, self._claims[card]) for card in cards if card in self._contested]
        taken = frozenset(card for card, claims in contested if claims[0].lane != workload.lane)
        count = _parts(workload, cards)
        own = max(count - len(taken), 0)
        whole_machine = own and cards == _address(workload)
        workload = replace(workload, gpu_count=workload.gpu_count if whole_machine else own)
        if workload.usd_per_hour is not None:
            return replace(workload, usd_per_hour=workload.usd_per_hour * own / count), taken
        # What has no price of its own costs its part of the machine that it runs on.
        priced = next((claim for _, claims in contested for claim in claims if claim.usd_per_hour), None)
        price = priced.usd_per_hour * own if priced and priced.usd_per_hour else None
        estimate = bool(priced and priced.estimate)
        return replace(workload, usd_per_hour=price, price_is_estimate=estimate), taken

    def _set(self, card: str, claims: tuple[_Claim, ...]) -> None:
        if claims:
            self._claims[card] = claims
        else:
            del self._claims[card]
        if len({claim.lane for claim in claims}) > 1:
            self._contested.add(card)
        else:
            self._contested.discard(card)
