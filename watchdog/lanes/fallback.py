"""For providers that have GPU figures of their own: these judge a machine that SSH cannot reach, and this says why."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from watchdog.errors import WatchdogError
from watchdog.model import Gpu, Sample
from watchdog.text import some_of
from watchdog.transport.host_keys import KeyChanged
from watchdog.transport.stream import Unreachable


@dataclass(frozen=True)
class Fallback:
    """One provider's figures, and its words for them."""

    provider: str
    noun: str
    """What it calls a machine."""
    cure: str
    """What to do about a machine that refuses our key."""

    def cause(self, error: WatchdogError | None) -> str:
        """Says why SSH is of no use, given the error of the login if there was an address to try."""
        if error is None:
            return f"the {self.noun} has no direct SSH"
        if isinstance(error, KeyChanged):
            return f"the {self.noun}'s SSH host key has changed"
        return (
            f"the {self.noun} refuses our SSH key" if _is_refusal(error) else f"SSH to the {self.noun} fails"
        )

    def sampled_by(self, error: WatchdogError | None) -> str:
        return f"{self.provider}'s API, as {self.cause(error)}"

    def sample(
        self, key: str, percents: Sequence[float | None], error: WatchdogError | None, interval: float
    ) -> Sample:
        """Returns the sample of the machine with this id, given a figure for each of its cards, or none at all."""
        if not percents:
            problem = (
                f"{self.cause(error)}, and {self.provider} has no figures for it. "
                "Its container may never have started."
            )
            return Sample(problem=problem, interval=interval)
        figures = (each if each is not None and 0 <= each <= 100 else None for each in percents)
        gpus = tuple(Gpu(f"{key}-{number}", number, util) for number, util in enumerate(figures))
        return Sample(gpus, interval=interval, patchy=True)

    def remarks(self, failed: Iterable[tuple[str, WatchdogError]]) -> tuple[str, ...]:
        """Returns one remark for each way in which logins fail, given each machine's name and error."""
        groups: dict[str, list[tuple[str, WatchdogError]]] = defaultdict(list)
        for name, error in failed:
            groups[self.cause(error)].append((name, error))
        return tuple(
            f"{some_of([name for name, _ in alike])}: judged from {self.provider}'s API, with no power, memory "
            "or phase, as " + (f"{why}. {self.cure}" if _is_refusal(alike[0][1]) else str(alike[0][1]))
            for why, alike in groups.items()
        )


def _is_refusal(error: WatchdogError) -> bool:
    return isinstance(error, Unreachable) and error.refused
