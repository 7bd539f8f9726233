"""What is kept of a node, and which pods may run on it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from watchdog.lanes.kubernetes.objects import Object, Requirement, Spec, Taint, Term
from watchdog.lanes.kubernetes.pods import GPU_UUID, interned

# The taints of a node that is unwell, or on its way out.
_DRAINING = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupt")
# In each, HAMi lists a node's real cards by UUID.
_REGISTERS = ("hami.io/node-nvidia-register", "4pd.io/node-nvidia-register")


@dataclass(frozen=True, slots=True)
class GpuNode:
    """A node that offers something like a GPU, or runs a pod that has one."""

    name: str
    labels: Mapping[str, str]
    offered: Counter[str]
    """The amount of each GPU resource."""
    hami_cards: int | None
    """Its real cards, if HAMi has registered it."""
    taints: tuple[Taint, ...]
    """Those that keep pods away."""
    usable: bool

    @classmethod
    def of(cls, node: Object) -> Self:
        register = "".join(node.metadata.annotations.get(key, "") for key in _REGISTERS)
        taints = tuple(taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
        ready = any((each.type, each.status) == ("Ready", "True") for each in node.status.conditions)
        draining = node.spec.unschedulable or any(taint.key.startswith(_DRAINING) for taint in taints)
        return cls(
            node.metadata.name,
            interned(node.metadata.labels),
            +Counter(node.status.allocatable),
            len(set(GPU_UUID.findall(register))) if register else None,
            taints,
            usable=ready and not draining,
        )

    def admits(self, pod: Spec) -> bool:
        """Says whether a pod's node selector, required node affinity and tolerations allow this node."""
        terms = (
            pod.affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms
        )
        return (
            pod.node_selector.items() <= self.labels.items()
            and (not terms or any(map(self._matches, terms)))
            and all(any(_tolerates(each, taint) for each in pod.tolerations) for taint in self.taints)
        )

    def _matches(self, term: Term) -> bool:
        holds = [_holds(each, self.labels.get(each.key)) for each in term.match_expressions]
        holds += (_holds(each, self.name) for each in term.match_fields)
        return bool(holds) and all(holds)


def _holds(requirement: Requirement, value: str | None) -> bool:
    operator, values = requirement.operator, requirement.values
    if operator in ("Gt", "Lt"):
        try:
            return (int(value or "") - int(values[0])) * (1 if operator == "Gt" else -1) > 0
        except (ValueError, IndexError):
            return False
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    return (value is not None) == (operator == "Exists")


def _tolerates(toleration: Taint, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
