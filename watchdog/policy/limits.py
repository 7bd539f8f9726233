"""Which thresholds hold for a workload, and where each came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from watchdog.frozen import replace
from watchdog.model import Workload
from watchdog.text import span

GPU_PHASES = ("train", "gen", "eval", "infer", "forward", "vllm", "setup", "preflight", "merge")


@dataclass(frozen=True)
class Limits:
    """Times are seconds, and 0 turns a tier off."""

    idle_percent: float = 5
    advisory_after: float = 30 * 60
    escalation_after: float = 60 * 60
    backstop_after: float = 120 * 60
    remind_after: float = 120 * 60
    once_per_phase: bool = False
    gpu_phases: tuple[str, ...] = GPU_PHASES
    partial_after: float = 45 * 60
    hang_after: float = 30 * 60
    loud_gpu_hours: float = 16
    unobservable_after: float = 20 * 60
    blind_after: float = 10 * 60
    linger_after: float = 20 * 60
    contention_after: float = 15 * 60
    idle_ok_cap: float = 24 * 3600
    ignore: bool = False
    usd_per_hour: float | None = None
    chat_id: int | str | None = None
    message_thread_id: int | None = None
    origins: dict[str, str] = field(default_factory=dict)
    """Where each value that is not a default came from."""
    warning: str | None = None
    rule: str | None = None
    """The rule that matched."""
    may_ring: bool = True
    """False for own hardware that no rule asks loud alerts for."""


@dataclass(frozen=True)
class Layer:
    """The values that one place in the configuration sets."""

    origin: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    layer: Layer
    fields: Mapping[str, str] = field(default_factory=dict)
    """Globs for the workload's lane, name and owner."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def matches(self, workload: Workload) -> bool:
        # What is not known is the empty text, so that `owner = "*"` holds for everyone.
        name, labels = "" if workload.collective else workload.name, workload.labels
        values = {"lane": workload.lane, "name": name, "owner": workload.owner or ""}
        if not all(fnmatchcase(values[key], glob) for key, glob in self.fields.items()):
            return False
        return all(key in labels and fnmatchcase(labels[key], glob) for key, glob in self.labels.items())


def merge(layers: Sequence[Layer]) -> Limits:
    """Later layers win. Then the tiers are put in order: advisory, escalation, backstop."""
    values = {key: value for layer in layers for key, value in layer.values.items()}
    origins = {key: layer.origin for layer in layers for key in layer.values}
    limits = Limits(**values)
    advisory, escalation, warning = limits.advisory_after, limits.escalation_after, None
    if 0 < escalation < advisory:
        if "escalation_after" in values:
            warning = (
                f"escalation_after ({span(escalation)}, from {origins['escalation_after']}) is below "
                f"advisory_after ({span(advisory)}, from {origins.get('advisory_after', 'the defaults')}), "
                f"so it is raised to {span(advisory)}."
            )
        escalation, origins["escalation_after"] = advisory, "raised to advisory_after"
    backstop = values.get("backstop_after", 2 * escalation)
    origins.setdefault("backstop_after", "twice escalation_after")
    if 0 < backstop < max(advisory, escalation):
        backstop, origins["backstop_after"] = max(advisory, escalation), "raised to the earlier tiers"
    return replace(
        limits, escalation_after=escalation, backstop_after=backstop, origins=origins, warning=warning
    )


class Rulebook:
    """The fleet-wide layers, and the rules of which the first that matches wins."""

    def __init__(self, layers: Sequence[Layer] = (), rules: Sequence[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self.base = merge(layers)
        self._merged = [replace(merge([*layers, rule.layer]), rule=rule.layer.origin) for rule in rules]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(each.warning for each in (self.base, *self._merged) if each.warning))

    @property
    def chats(self) -> set[int | str]:
        return {each.chat_id for each in self._merged if each.chat_id is not None}

    def limits_for(self, workload: Workload) -> Limits:
        limits, asked = self.base, Layer("", {}).values
        for rule, merged in zip(self.rules, self._merged, strict=True):
            if rule.matches(workload):
                limits, asked = merged, rule.layer.values
                break
        if workload.own_hardware and not limits.usd_per_hour and not asked.get("escalation_after"):
            return _quieten(limits, asked=asked)
        return limits


def _quieten(limits: Limits, *, asked: Mapping[str, Any]) -> Limits:
    """Nobody pays by the hour for their own hardware, so no phone rings for it unasked."""
    keep_backstop = bool(asked.get("backstop_after"))
    off = ["escalation_after"] if keep_backstop else ["escalation_after", "backstop_after"]
    return replace(
        limits,
        may_ring=keep_backstop or bool(asked.get("loud_gpu_hours")),
        escalation_after=0,
        backstop_after=limits.backstop_after if keep_backstop else 0,
        origins={**limits.origins, **dict.fromkeys(off, "own hardware, with no price")},
    )


def priced(workload: Workload, limits: Limits) -> Workload:
    """The workload at the price that its rule gives, if any."""
    if limits.usd_per_hour is None:
        return workload
    return replace(workload, usd_per_hour=limits.usd_per_hour, price_is_estimate=False)
