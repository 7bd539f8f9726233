"""Says why a workload is in its state."""

from collections.abc import Sequence
from itertools import groupby
from typing import assert_never

from watchdog.model import reasons
from watchdog.model.reasons import CardPlace, Reason, SomeIdle, Spinning
from watchdog.text import count, when

_MOST_NODES_NAMED = 4
_MOST_ERRORS = 3
_NOT_JUDGED = {
    "not-sampled": "not sampled yet",
    "no-gpus": "no GPUs were listed",
    "mig": "MIG hides utilisation, and memory and power do not settle it",
    "past-deadline": "it is past its time limit and cannot be listed, so it has probably ended.",
    "listing-failed": "its figures come with its listing, which has failed.",
    "reassigned": "its GPUs are counted under another workload on the same machine",
    "overdue": "its samples have stopped coming, with no error. Its API may be throttling the watchdog, or a "
    "file that the login needs may be on a dead mount. `gpu-watchdog doctor` may say more.",
    "absent": "it is missing from the latest listing, and has ended if that is confirmed",
}


def say(reason: Reason) -> str:
    match reason:
        case reasons.Working(busy, total):
            return f"{busy} of {total} GPUs working"
        case reasons.AllIdle(total, idle_percent, some_empty):
            return f"{total} of {total} GPUs {when(some_empty, 'empty, or ')}at or below {idle_percent:g}%"
        case reasons.AllFree(total):
            return f"{total} of {total} GPUs free"
        case reasons.SomeIdle(cards, total):
            return f"{len(cards)} of {total} GPUs idle: {_with_users(reason)}"
        case reasons.Spinning():
            return f"it may be hung: {spinning(reason)}"
        case reasons.Problem(text):
            return text
        case reasons.ListingErrors(texts):
            more = len(texts) - _MOST_ERRORS
            return " ".join(texts[:_MOST_ERRORS]) + when(more > 0, f" And {more} more.")
        case reasons.PartlyRead(read, total):
            return f"only {read} of {total} GPUs could be read"
        case reasons.Ambiguous(first, second):
            return (
                f"its GPU numbers can mean two sets of cards, one {first} and one {second}. "
                'Set gpu_order to "pci" or "minor" for this cluster'
            )
        case reasons.NotJudged(why):
            return _NOT_JUDGED[why]
        case reasons.CardFault(card, fault):
            return f"GPU {name_cards([card])} {fault}"
        case reasons.CardLost(said):
            return f'nvidia-smi said "{said}"'
        case reasons.CardsMissing(missing, total, uuids):
            return f"{count(missing, 'GPU')} of {total} left the list of nvidia-smi ({', '.join(uuids)})"
        case _:
            assert_never(reason)


def spinning(cards: Spinning) -> str:
    which = f"{cards.spinning} of {cards.total} at" if cards.total > 1 else "GPU at"
    return f"{which} 100% but only {cards.watts:.0f} W of {cards.limit_watts:.0f} W, with no memory traffic"


def name_idle(idle: SomeIdle) -> str:
    """Returns `GPUs 1–3`, or `GPUs 0 (held by ada), 2–3 (held by bo)`."""
    return f"GPU{'s' * (len(idle.cards) > 1)} {_with_users(idle)}"


def _with_users(idle: SomeIdle) -> str:
    users = idle.users or ("",) * len(idle.cards)
    return ", ".join(
        name_cards([card for card, each in zip(idle.cards, users, strict=True) if each == user])
        + when(user, f" (held by {user})")
        for user in dict.fromkeys(users)
    )


def name_cards(cards: Sequence[CardPlace]) -> str:
    """Returns `1–3, 6`, or `0–3 on node01; 2 on node02`."""
    names = []
    for node, on_node in groupby(cards, key=lambda card: card.node):
        numbered = enumerate(card.number for card in on_node)
        runs = [[number for _, number in run] for _, run in groupby(numbered, key=lambda e: e[1] - e[0])]
        spans = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        names.append(f"{spans} on {node}" if node else spans)
    more = len(names) - _MOST_NODES_NAMED
    return "; ".join(names[:_MOST_NODES_NAMED]) + when(more > 0, f"; more on {more} other nodes")
