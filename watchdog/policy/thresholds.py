"""Which thresholds hold for a subject, and where each came from."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from watchdog.frozen import replace
from watchdog.model import Subject
from watchdog.policy.glob_index import GlobIndex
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
    owner: str | None = None
    routing: dict[str, int | str] = field(default_factory=dict)
    """The keys of its rule that say where alerts go. Only the destinations know what they mean."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each value that is not a default came from."""
    rule: str | None = None
    """The rules that apply, in words."""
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
    min_gpus: int = 0
    min_usd_per_hour: float = 0
    continues: bool = False
    """Later rules that match apply too."""

    @property
    def conditions(self) -> dict[str, object]:
        """All that has to hold, for the log."""
        least = {"min_gpus": self.min_gpus, "min_usd_per_hour": self.min_usd_per_hour}
        return {**self.fields, **self.labels, **{key: value for key, value in least.items() if value}}

    @cached_property
    def globs(self) -> dict[str, str]:
        return _with_labels(self.fields, self.labels)

    def matches(self, subject: Subject, values: Mapping[str, str] | None = None) -> bool:
        """`values` is the subject's `_matched_on`, for a caller that tries many rules."""
        if (subject.gpu_count or 0) < self.min_gpus or (subject.usd_per_hour or 0) < self.min_usd_per_hour:
            return False
        values = values or _matched_on(subject)
        return all(key in values and fnmatchcase(values[key], glob) for key, glob in self.globs.items())


def _matched_on(subject: Subject) -> dict[str, str]:
    # What is not known is the empty text, so that `owner = "*"` holds for everyone.
    name = "" if subject.is_collective else subject.name
    return _with_labels({"lane": subject.lane, "name": name, "owner": subject.owner or ""}, subject.labels)


def _with_labels(fields: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, str]:
    return {**fields, **{f"labels.{key}": value for key, value in labels.items()}}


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


class UnusedRule(NamedTuple):
    """A rule that applies to none of some subjects."""

    rule: Rule
    hidden_by: Rule | None
    """An earlier rule that ends the search for a subject which it does match."""


class Rulebook:
    """The fleet-wide layers, and the rules. The first rule that matches wins, and is the last unless it continues."""

    def __init__(self, layers: Sequence[Layer] = (), rules: Sequence[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self._layers = tuple(layers)
        self._index = GlobIndex([rule.globs for rule in rules])
        for glob in (glob for rule in rules for glob in rule.globs.values()):
            fnmatchcase("", glob)  # Compiles it while the config is read, and not in the daemon's loop.
        merged = [merge(layers), *(merge([*layers, rule.layer]) for rule in rules)]
        self.base = merged[0][0]
        self.early_escalations = list(dict.fromkeys(early for _, early in merged if early))
        self.counts_gpus = any(rule.min_gpus for rule in rules)
        """A subject's thresholds can change when its GPUs have been counted."""
        self._combined: dict[tuple[int, ...], tuple[Thresholds, Mapping[str, Any]]] = {}

    def thresholds_for(self, subject: Subject) -> Thresholds:
        chosen = []
        for number in self._matching(subject):
            chosen.append(number)
            if not self.rules[number].continues:
                break
        thresholds, asked = self._combine(tuple(chosen)) if chosen else (self.base, {})
        if subject.own_hardware and not thresholds.usd_per_hour and not asked.get("escalation_after"):
            return _for_own_hardware(thresholds, asked=asked)
        return thresholds

    def unused(self, subjects: Iterable[Subject]) -> list[UnusedRule]:
        used: set[int] = set()
        hidden: dict[int, Rule] = {}
        for subject in subjects:
            # A listed host's GPUs are counted only by its first sample, and may turn out to be any number.
            large = [replace(subject, gpu_count=sys.maxsize)] if subject.gpu_count is None else []
            for each in (subject, *large):
                last = None
                for number in self._matching(each):
                    if last:
                        hidden.setdefault(number, last)
                    else:
                        used.add(number)
                        last = None if self.rules[number].continues else self.rules[number]
        return [UnusedRule(rule, hidden.get(n)) for n, rule in enumerate(self.rules) if n not in used]

    def _matching(self, subject: Subject) -> Iterator[int]:
        """Yields the rules that match, by number. Each sees the owner and the price that those before it set."""
        unset = set() if subject.is_collective else {"owner", "usd_per_hour"}
        values = _matched_on(subject) if self.rules else {}
        numbers = deque(self._index.candidates(values))
        while numbers:
            if (rule := self.rules[number := numbers.popleft()]).matches(subject, values):
                yield number
                given = {key: rule.layer.values[key] for key in unset & rule.layer.values.keys()}
                subject, unset = replace(subject, **given), unset - given.keys()
                if "owner" in given:
                    values = _matched_on(subject)
                    numbers = deque(later for later in self._index.candidates(values) if later > number)

    def _combine(self, numbers: tuple[int, ...]) -> tuple[Thresholds, Mapping[str, Any]]:
        """Returns the thresholds under some rules, and the values that those rules ask for."""
        if numbers not in self._combined:
            layers: list[Layer] = []
            for layer in (self.rules[number].layer for number in numbers):
                # A rule's routing is of one piece: a topic means nothing in an earlier rule's chat.
                is_routed = any(key in earlier.routing for earlier in layers for key in layer.routing)
                layers.append(replace(layer, routing={}) if is_routed else layer)
            thresholds, _ = merge([*self._layers, *reversed(layers)])
            asked = {key: value for layer in reversed(layers) for key, value in layer.values.items()}
            names = " + ".join(layer.origin for layer in layers)
            self._combined[numbers] = replace(thresholds, rule=names), asked
        return self._combined[numbers]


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
    """Returns the subject with the price and the owner that its rules give, if any."""
    if thresholds.owner is not None:
        subject = replace(subject, owner=thresholds.owner)
    if thresholds.usd_per_hour is None:
        return subject
    return replace(subject, usd_per_hour=thresholds.usd_per_hour, price_is_estimate=False)
