"""Makes outside text safe to show, and figures easy to read."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence

# Telegram bot tokens, RunPod keys and Google access tokens. Jobs can have such names too.
_SECRET_SHAPES = re.compile(r"\d{5,}(?::|%3A)[\w-]{30,}|\brpa_\w{16,}|\bya29\.[\w.-]{16,}")
# A shorter secret is no secret, and hiding it would riddle ordinary words.
_SHORTEST_SECRET = 6
_ROTATIONS_KEPT = 8
_MODEL = re.compile(
    r"\b(?:RTX|GTX)[ -](?:PRO )?A?\d{3,4}(?: Ti| Ada)?|\b[A-Z]{1,2}\d{1,3}[A-Z]?(?![A-Za-z0-9])"
)
_secrets: set[str] = set()


def hide(secret: str) -> None:
    """From now on, `scrub` and `clean` remove this text."""
    if len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


class RotatingSecret:
    """Hides the latest values of a secret that is renewed for ever, such as an access token.

    Older ones have expired. Keeping them would make each line of the log slower to write, month after month.
    """

    def __init__(self) -> None:
        self._values: deque[str] = deque()

    def hide(self, secret: str) -> None:
        if secret not in self._values:
            self._values.append(secret)
            if len(self._values) > _ROTATIONS_KEPT:
                _secrets.discard(self._values.popleft())
        hide(secret)


def scrub(text: str) -> str:
    """Hides the secrets that this process holds."""
    for secret in tuple(_secrets):
        text = text.replace(secret, "[hidden]")
    return text


def scrub_lookalikes(text: str) -> str:
    """Also hides what only looks like a secret. For text in which one may have been pasted, such as a config's."""
    return _SECRET_SHAPES.sub("[hidden]", scrub(text))


def clean(text: str, limit: int = 200) -> str:
    """One printable line of at most `limit` characters, without secrets."""
    text = scrub(text[: limit + 1000])
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def span(seconds: float) -> str:
    """A duration as people say it: 45 s, 30 min, 1 h 02 min, 3 d 4 h."""
    if seconds < 60:
        return f"{seconds:.1f} s".replace(".0", "") if seconds < 10 else f"{int(seconds)} s"
    hours, minutes = divmod(int(seconds // 60), 60)
    if not hours:
        return f"{minutes} min"
    if hours < 48:
        return f"{hours} h {minutes:02} min" if minutes else f"{hours} h"
    days, hours = divmod(hours, 24)
    return f"{days} d {hours} h" if hours else f"{days} d"


def dollars(amount: float) -> str:
    """A total, with cents only while they matter."""
    return f"${amount:,.0f}" if amount >= 10 else f"${amount:.2f}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some_of(names: Sequence[str], most: int = 3) -> str:
    """Returns `a, b, c and 4 more`."""
    return ", ".join(names[:most]) + when(len(names) > most, f" and {len(names) - most} more")


def source_name(lane: str, name: str) -> str:
    """Returns `aws research`, or `aws` alone for a source with no name of its own."""
    return lane if name == lane else f"{lane} {name}"


def gpus(number: int | None, gpu_type: str | None) -> str:
    """Returns `8×H100` for eight of `NVIDIA H100 80GB HBM3`."""
    if not number:
        return "GPUs"
    if not gpu_type:
        return count(number, "GPU")
    model = _MODEL.search(gpu_type)
    return f"{number}×{model[0] if model else gpu_type.removeprefix('NVIDIA ')[:24]}"


def when(condition: object, words: str) -> str:
    """Returns a part of a sentence if the condition holds, else nothing."""
    return words if condition else ""


def unique_names(things: Iterable[tuple[str, str | None]], limit: int = 60) -> list[str]:
    """Returns each name, with its id if another has that name too, as the tasks of a job array do."""
    pairs = [(clean(name, limit), key) for name, key in things]
    times = Counter(name for name, _ in pairs)
    return [f"{name} ({key})" if key and times[name] > 1 else name for name, key in pairs]
