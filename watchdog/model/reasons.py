"""Why a workload is in its state. `wording.reasons` puts each into words."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class CardPlace(NamedTuple):
    """Which card is meant. `node` is set when its workload spans several."""

    number: int
    node: str | None = None


@dataclass(frozen=True)
class Working:
    """At least one card works."""

    busy: int
    total: int


@dataclass(frozen=True)
class AllIdle:
    """Every card is idle."""

    total: int
    idle_percent: float
    some_empty: bool
    """A card counts as idle because it holds no memory, whatever it reads."""


@dataclass(frozen=True)
class SomeIdle:
    """These cards are idle while the others work or, on a shared host, are free."""

    cards: tuple[CardPlace, ...]
    total: int
    users: tuple[str, ...] = ()
    """On a shared host, who holds each of them; empty where that is not known."""


@dataclass(frozen=True)
class AllFree:
    """Nobody holds a card of a shared host."""

    total: int


@dataclass(frozen=True)
class Spinning:
    """Cards read 100% on little power and with no memory traffic."""

    spinning: int
    total: int
    watts: float
    limit_watts: float


@dataclass(frozen=True)
class Problem:
    """The sample failed. The text is the error of the lane, probe or transport that met the failure."""

    text: str


@dataclass(frozen=True)
class ListingErrors:
    """The listing failed, wholly or in parts, with these errors."""

    texts: tuple[str, ...]


@dataclass(frozen=True)
class PartlyRead:
    """The cards that could be read are idle, but they are not all of them."""

    read: int
    total: int


@dataclass(frozen=True)
class Ambiguous:
    """The scheduler's device numbers can mean two sets of cards, which are in different states."""

    first: str
    second: str


@dataclass(frozen=True)
class NotJudged:
    """There is nothing to judge it by."""

    why: Literal[
        "not-sampled", "no-gpus", "mig", "past-deadline", "listing-failed", "reassigned", "overdue", "absent"
    ]


@dataclass(frozen=True)
class CardFault:
    """nvidia-smi marks one card as broken."""

    card: CardPlace
    fault: str


@dataclass(frozen=True)
class CardLost:
    """nvidia-smi cannot reach a card, and said this."""

    said: str


@dataclass(frozen=True)
class CardsMissing:
    """nvidia-smi lists fewer cards than it has since the machine booted."""

    missing: int
    total: int
    uuids: tuple[str, ...]


Reason = (
    Working
    | AllIdle
    | AllFree
    | SomeIdle
    | Spinning
    | Problem
    | ListingErrors
    | PartlyRead
    | Ambiguous
    | NotJudged
    | CardFault
    | CardLost
    | CardsMissing
)
