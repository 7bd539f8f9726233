"""Judges a pod that SSH cannot reach from RunPod's own figures, and says why.

A pod's SSH keys are fixed when it is made, so one that has port 22 can refuse ours for its whole life.
"""

from collections import defaultdict
from collections.abc import Iterable

from watchdog.errors import WatchdogError
from watchdog.lanes.runpod.api import Pod
from watchdog.model import Gpu, Sample
from watchdog.text import some_of
from watchdog.transport.host_keys import KeyChanged
from watchdog.transport.stream import Unreachable

_REFUSED = "the pod refuses our SSH key"
_CURE = (
    "A key that is added to the account reaches only pods that are made later. To sample a pod over SSH, "
    "append the public key to ~/.ssh/authorized_keys in it, or check key_file under [ssh]."
)


def cause(error: WatchdogError | None) -> str:
    """Says why SSH is of no use, given the error of the login if there was an address to try."""
    if error is None:
        return "the pod has no direct SSH"
    if isinstance(error, KeyChanged):
        return "the pod's SSH host key has changed"
    return _REFUSED if isinstance(error, Unreachable) and error.refused else "SSH to the pod fails"


def sample(pod: Pod, why: str, interval: float) -> Sample:
    if not pod.runtime or not pod.runtime.gpus:
        problem = f"{why}, and RunPod has no figures for it. Its container may never have started."
        return Sample(problem=problem, interval=interval)
    figures = (
        each.util if each.util is not None and 0 <= each.util <= 100 else None for each in pod.runtime.gpus
    )
    gpus = tuple(Gpu(f"{pod.id}-{number}", number, util) for number, util in enumerate(figures))
    return Sample(gpus, interval=interval, patchy=True)


def remarks(failed: Iterable[tuple[str, WatchdogError]]) -> tuple[str, ...]:
    """Returns one remark for each way in which logins fail, given each pod's name and error."""
    groups: dict[str, list[tuple[str, WatchdogError]]] = defaultdict(list)
    for name, error in failed:
        groups[cause(error)].append((name, error))
    return tuple(
        f"{some_of([name for name, _ in pods])}: judged from RunPod's API, with no power, memory or phase, as "
        + (f"{why}. {_CURE}" if why == _REFUSED else str(pods[0][1]))
        for why, pods in groups.items()
    )
