"""What each pod holds and each node offers, however the cluster names, cuts up or shares its cards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from watchdog.lanes.kubernetes import dra
from watchdog.lanes.kubernetes.nodes import GpuNode
from watchdog.lanes.kubernetes.pods import Pod
from watchdog.lanes.kubernetes.resources import WHOLE, Meaning, is_slice, meaning, only

# Where a provider counts a node's real cards.
_CARD_COUNTS = ("karpenter.k8s.aws/instance-gpu-count", "eks.amazonaws.com/instance-gpu-count")


class Holding(NamedTuple):
    """What a pod has been given, or asks for while it has no node."""

    cards: Counter[str]
    """By the name of their resource. Those that a claim supplies are left out."""
    claimed: int
    shared: bool
    unrecognised: tuple[str, ...]
    """The resources and drivers that may be GPUs, and cannot be counted."""

    @property
    def gpus(self) -> int:
        return self.cards.total() + self.claimed


class Inventory:
    """Reads the resources of one listing's pods and nodes in the light of each other."""

    def __init__(self, pods: Sequence[Pod], nodes: Mapping[str, GpuNode], claims: dra.Claims) -> None:
        self.nodes = nodes
        self.claims = claims
        self.served_by_claims = {name for pod in pods for name in pod.served_by_claim if meaning(name)}
        # A name that says nothing, offered beside the usual one, is as likely to be a network card's.
        self._doubtful = {
            name
            for node in nodes.values()
            if node.offered.get(WHOLE)
            for name in only(node.offered, Meaning.RENAMED)
        } - {name for node in nodes.values() for name in node.offered if f"{name}.product" in node.labels}
        self._with_portions = {pod.node for pod in pods if only(pod.requested, Meaning.PORTION)}
        self._with_hami = {pod.node for pod in pods if pod.hami_cards or _has_hami(pod.requested)}
        self._holdings = {pod.uid: self._holding(pod) for pod in pods}

    def cards(self, amounts: Counter[str]) -> Counter[str]:
        """Returns those of a pod's or a node's resources that count cards, slices or replicas."""
        named = only(amounts, Meaning.CARDS, Meaning.RENAMED)
        return Counter({name: amount for name, amount in named.items() if name not in self._doubtful})

    def unrecognised(self, amounts: Counter[str]) -> list[str]:
        return [name for name in +amounts if name in self._doubtful or meaning(name) is Meaning.FOREIGN]

    def holding(self, pod: Pod) -> Holding:
        return self._holdings[pod.uid]

    def _holding(self, pod: Pod) -> Holding:
        claimed = len(self.claims.held_by(pod))
        twice = pod.served_by_claim if claimed else ()
        requested = Counter({name: amount for name, amount in pod.requested.items() if name not in twice})
        # HAMi gives a card to a pod that asks for memory alone.
        cards = self.cards(requested) or +Counter({WHOLE: pod.hami_cards})
        portions, node = only(pod.requested, Meaning.PORTION), self.nodes.get(pod.node)
        shared = (
            bool(portions and (cards or not _has_hami(portions)))
            or self.claims.is_sharing(pod)
            or any(self._is_replicated(node, name) for name in cards)
        )
        return Holding(cards, claimed, shared, (*self.unrecognised(requested), *self.claims.foreign(pod)))

    def is_whole(self, node: GpuNode, name: str) -> bool:
        """Says whether each free unit of a node's resource is a card that nobody else is on."""
        shared = self._is_replicated(node, name) or node.name in self._with_portions
        return not shared and not _is_sliced(node, name)

    def _is_replicated(self, node: GpuNode | None, name: str) -> bool:
        """Says whether a node hands each card or slice of a resource to several pods."""
        if name.endswith(".shared") or name == "nvidia.com/vgpu":
            return True
        # Beside a resource of replicas, the labels describe that, and the plain name is what is left unshared.
        if node is None or node.offered.get(f"{name}.shared"):
            return False
        labels, offered = node.labels, node.offered.get(name, 0)
        if node.hami_cards is not None or node.name in self._with_hami or _has_hami(node.offered):
            return node.name in self._with_portions or offered != (node.hami_cards or 0)
        if (
            labels.get(f"{name}.product", "").endswith("-SHARED")
            or labels.get(f"{name}.sharing-strategy", "none") != "none"
            or labels.get("cloud.google.com/gke-gpu-sharing-strategy", "none") not in ("", "none")
            or _number(labels, "cloud.google.com/gke-max-shared-clients-per-gpu") > 1
            or labels.get("ack.node.gpu.schedule") in ("cgpu", "core_mem", "share", "mps")
        ):
            return True
        # The label for replicas can be wrong, so a count of the real cards comes first.
        real = _number(labels, f"{name}.count", *(() if _is_sliced(node, name) else _CARD_COUNTS))
        return offered > real if real else _number(labels, f"{name}.replicas") > 1


def _is_sliced(node: GpuNode, name: str) -> bool:
    labels = node.labels
    # Under the single strategy, and on GKE, slices go by the name of whole cards.
    return (
        is_slice(name)
        or is_slice(labels.get(f"{name}.product", ""))
        or bool(labels.get("cloud.google.com/gke-gpu-partition-size"))
    )


def _number(labels: Mapping[str, str], *keys: str) -> int:
    return next((int(labels[key]) for key in keys if labels.get(key, "").isdecimal()), 0)


def _has_hami(amounts: Counter[str]) -> bool:
    return any(name.startswith("nvidia.com/") for name in only(amounts, Meaning.PORTION))
