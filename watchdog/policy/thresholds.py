"""Which thresholds hold for a subject, and where each came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

from watchdog.frozen import replace
from watchdog.model import Subject
from watchdog.policy.timer import Schedule

S = TypeVar("S", bound=Subject)

GPU_PHASES = ("train", "gen", "eval", "infer", "forward", "vllm", "setup", "preflight", "merge")
# The origins of values that nobody set, but that follow from others. They are shown, and stored, as they are.
DERIVED_BACKSTOP = "twice escalation_after"
_RAISED_ESCALATION = "raised to advisory_after"
_RAISED_BACKSTOP = "raised to the earlier tiers"
_ADVISORY_OFF = "advisory_after is off"
_LOW_USE_KEYS = ("low_use_after", "low_use_percent")
_OWN_HARDWARE = "own hardware, with no price"


@dataclass(frozen=True)
class Thresholds:
    """The policy as it applies to one subject. Times are seconds, and 0 turns a tier off."""

    idle_percent: float = 5
    advisory_after: float = 30 * 60
    escalation_after: float = 60 * 60
    backstop_after: float = 120 * 60
    remind_after: float = 120 * 60
    once_per_phase: bool = False
    gpu_phases: tuple[str, ...] = GPU_PHASES
    partial_after: float = 45 * 60
    hang_after: float = 30 * 60
    low_use_percent: float = 20
    low_use_after: float = 60 * 60
    unused_runs: int = 5
    loud_gpu_hours: float = 16
    escalate_at_usd: float = 0
    unobservable_after: float = 20 * 60
    blind_after: float = 10 * 60
    linger_after: float = 20 * 60
    contention_after: float = 15 * 60
    idle_ok_cap: float = 24 * 3600
    ignore: bool = False
    usd_per_hour: float | None = None
    routing: dict[str, int | str] = field(default_factory=dict)
    """The keys of its rule that say where alerts go. Only the destinations know what they mean."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each value that is not a default came from."""
    rule: str | None = None
    """The rule that matched."""
    may_ring: bool = True
    """False for own hardware that no rule asks loud alerts for."""

    def schedule(self, after: float, loud: bool = False) -> Schedule:
        """Returns the usual schedule: an alert once `after` has passed, with reminders if it is or becomes loud."""
        if self.ignore:
            return Schedule()
        return Schedule(
            quiet_after=after,
            loud_after=after if loud and self.may_ring else None,
            reminders_after=after,
            first_reminder_wait=self.remind_after,
        )

    def waste_schedule(self, after: float, loud: bool = False) -> Schedule:
        """Returns the usual schedule for a waste, which also turns loud at `escalate_at_usd`."""
        if self.ignore:
            return Schedule()
        return self.schedule(after, loud)._replace(loud_usd=self.escalate_at_usd, loud_usd_after=after)


@dataclass(frozen=True)
class Layer:
    """The values that one place in the configuration sets."""

    origin: str
    values: Mapping[str, Any]
    routing: Mapping[str, int | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Rule:
    """A layer that applies only to the subjects that it matches."""

    layer: Layer
    fields: Mapping[str, str] = field(default_factory=dict)
    """Globs for the subject's lane, name and owner."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def matches(self, subject: Subject) -> bool:
        # What is not known is the empty text, so that `owner = "*"` holds for everyone.
        name, labels = "" if subject.is_collective else subject.name, subject.labels
        values = {"lane": subject.lane, "name": name, "owner": subject.owner or ""}
        if not all(fnmatchcase(values[key], glob) for key, glob in self.fields.items()):
            return False
        return all(key in labels and fnmatchcase(labels[key], glob) for key, glob in self.labels.items())


class EarlyEscalation(NamedTuple):
    """Someone set `escalation_after` below `advisory_after`, so it was raised."""

    escalation_after: float
    escalation_origin: str
    advisory_after: float
    advisory_origin: str | None


def merge(layers: Sequence[Layer]) -> tuple[Thresholds, EarlyEscalation | None]:
    """Later layers win. Then the tiers are put in order: advisory, escalation, backstop."""
    values = {key: value for layer in layers for key, value in layer.values.items()}
    routing = {key: value for layer in layers for key, value in layer.routing.items()}
    origins = {key: layer.origin for layer in layers for key in (*layer.values, *layer.routing)}
    given = Thresholds(**values, routing=routing)
    advisory, escalation, early = given.advisory_after, given.escalation_after, None
    if 0 < escalation < advisory:
        if "escalation_after" in values:
            early = EarlyEscalation(
                escalation, origins["escalation_after"], advisory, origins.get("advisory_after")
            )
        escalation, origins["escalation_after"] = advisory, _RAISED_ESCALATION
    backstop = values.get("backstop_after", 2 * escalation)
    origins.setdefault("backstop_after", DERIVED_BACKSTOP)
    if 0 < backstop < max(advisory, escalation):
        backstop, origins["backstop_after"] = max(advisory, escalation), _RAISED_BACKSTOP
    implied = _implied_by_idle_keys(given, layers)
    origins |= {key: origin for key, (_, origin) in implied.items()}
    given = replace(given, **{key: value for key, (value, _) in implied.items()})
    return replace(given, escalation_after=escalation, backstop_after=backstop, origins=origins), early


def _implied_by_idle_keys(given: Thresholds, layers: Sequence[Layer]) -> dict[str, tuple[Any, str]]:
    """Whoever has put off or turned off the idle advisory does not want low use or unused runs in its place.

    A finding's own keys prevail if they are set beside `advisory_after`, or in a later layer.
    """
    last = max((n for n, layer in enumerate(layers) if "advisory_after" in layer.values), default=0)
    anywhere, own = ({key for layer in part for key in layer.values} for part in (layers, layers[last:]))
    implied: dict[str, tuple[Any, str]] = {}
    if "low_use_after" not in own and 0 < given.low_use_after < given.advisory_after:
        implied["low_use_after"] = given.advisory_after, _RAISED_ESCALATION
    if given.idle_percent < Thresholds.idle_percent and anywhere.isdisjoint(_LOW_USE_KEYS):
        implied["low_use_after"] = 0, "idle_percent was lowered"
    if not given.advisory_after and own.isdisjoint(_LOW_USE_KEYS):
        implied["low_use_after"] = 0, _ADVISORY_OFF
    if not given.advisory_after and "unused_runs" not in own:
        implied["unused_runs"] = 0, _ADVISORY_OFF
    return implied


class Rulebook:
    """The fleet-wide layers, and the rules of which the first that matches wins."""

    def __init__(self, layers: Sequence[Layer] = (), rules: Sequence[Rule] = ()) -> None:
        self.rules = tuple(rules)
        merged = [merge(layers), *(merge([*layers, rule.layer]) for rule in rules)]
        self.base = merged[0][0]
        self._by_rule = [
            replace(each, rule=rule.layer.origin) for rule, (each, _) in zip(rules, merged[1:], strict=True)
        ]
        self.early_escalations = list(dict.fromkeys(early for _, early in merged if early))

    def thresholds_for(self, subject: Subject) -> Thresholds:
        thresholds = self.base
        asked: Mapping[str, Any] = {}
        for rule, merged in zip(self.rules, self._by_rule, strict=True):
            if rule.matches(subject):
                thresholds, asked = merged, rule.layer.values
                break
        if subject.own_hardware and not thresholds.usd_per_hour and not asked.get("escalation_after"):
            return _for_own_hardware(thresholds, asked=asked)
        return thresholds


def _for_own_hardware(thresholds: Thresholds, *, asked: Mapping[str, Any]) -> Thresholds:
    """Nobody pays by the hour for their own hardware, so no phone rings for it unless its rule asks."""
    keep_backstop = bool(asked.get("backstop_after"))
    off = ["escalation_after"] if keep_backstop else ["escalation_after", "backstop_after"]
    return replace(
        thresholds,
        may_ring=keep_backstop or bool(asked.get("loud_gpu_hours")),
        escalation_after=0,
        backstop_after=thresholds.backstop_after if keep_backstop else 0,
        origins={**thresholds.origins, **dict.fromkeys(off, _OWN_HARDWARE)},
    )


def priced(subject: S, thresholds: Thresholds) -> S:
    """Returns the subject at the price that its rule gives, if any."""
    if thresholds.usd_per_hour is None:
        return subject
    return replace(subject, usd_per_hour=thresholds.usd_per_hour, price_is_estimate=False)
