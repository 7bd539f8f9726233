"""One card, one owner. Two lanes can see one machine: Slurm on GCP, or a VM that is also a listed host.

Cards are matched by UUID. A job owns its cards, a VM or pod the rest, and a listed host what is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Workload


class _Claim(NamedTuple):
    rank: int
    id: str
    lane: str
    usd_per_hour: float | None
    """For one card, or for a machine that is matched by its address."""
    estimate: bool


def _address(workload: Workload) -> tuple[str, ...]:
    """Stands for the cards of a whole machine that has never shown any."""
    if len(workload.shares) != 1 or workload.shares[0].count is not None:
        return ()
    endpoint = workload.shares[0].endpoint
    return (f"{endpoint.ssh.jump} {endpoint.host}:{endpoint.ssh.port or 22}",)


def _parts(workload: Workload, cards: Sequence[str]) -> int:
    """How many things it claims: its cards, or one machine."""
    return 1 if cards and cards == _address(workload) else workload.gpu_count or len(cards)


class Owners:
    def __init__(self) -> None:
        self._claims: dict[str, tuple[_Claim, ...]] = {}
        self._held: dict[str, tuple[Workload, Sequence[str]]] = {}

    def claim(self, workload: Workload, cards: Sequence[str]) -> None:
        cards, held = cards or _address(workload), self._held.get(workload.id)
        if held and held[0] is workload and held[1] == cards:
            return
        self.release(workload.id)
        self._held[workload.id] = workload, cards
        is_job = any(share.job for share in workload.shares)
        count = _parts(workload, cards)
        price = workload.usd_per_hour / count if workload.usd_per_hour and count else None
        rank = 0 if is_job else 1 if workload.started is not None else 2
        claim = _Claim(rank, workload.id, workload.lane, price, workload.price_is_estimate)
        for card in set(cards):
            self._claims[card] = tuple(sorted((*self._claims.get(card, ()), claim)))

    def release(self, workload_id: str) -> None:
        for card in set(self._held.pop(workload_id, (None, ()))[1]):
            if rest := tuple(claim for claim in self._claims[card] if claim.id != workload_id):
                self._claims[card] = rest
            else:
                del self._claims[card]

    def split(self, workload_id: str) -> tuple[Workload, frozenset[str]]:
        """The part of a workload that is its own, and the cards that are another's."""
        workload, cards = self._held[workload_id]
        contested = [
            (card, claims)
            for card in cards
            if len(claims := self._claims[card]) > 1 and any(claim.lane != workload.lane for claim in claims)
        ]
        if not contested:
            return workload, frozenset()
        taken = frozenset(card for card, claims in contested if claims[0].lane != workload.lane)
        count = _parts(workload, cards)
        own = max(count - len(taken), 0)
        whole_machine = own and cards == _address(workload)
        workload = replace(
            workload, remainder=bool(taken), gpu_count=workload.gpu_count if whole_machine else own
        )
        if workload.usd_per_hour is not None:
            return replace(workload, usd_per_hour=workload.usd_per_hour * own / count), taken
        # What has no price of its own costs its part of the machine that it runs on.
        priced = next((claim for _, claims in contested for claim in claims if claim.usd_per_hour), None)
        price = priced.usd_per_hour * own if priced and priced.usd_per_hour else None
        estimate = bool(priced and priced.estimate)
        return replace(workload, usd_per_hour=price, price_is_estimate=estimate), taken
