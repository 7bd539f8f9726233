"""Conditions that are found in a listing and not in samples: a VM that lingers, a full quota, a queue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from watchdog.frozen import replace
from watchdog.model import Alert, Kind, Moment, Workload
from watchdog.policy import spell as spells
from watchdog.policy.limits import Rulebook, priced
from watchdog.policy.spell import Spell
from watchdog.policy.turn import Hush, Turn, gap


@dataclass(frozen=True)
class Condition:
    """One, as it holds now. In its texts, `{time}` is how long it has held."""

    kind: Kind
    topic: str
    subject: Workload
    after: float
    headline: str
    lines: tuple[str, ...]
    over: str
    """What is said when it ends."""
    loud: bool = False
    age: float | None = None
    """How long it has held, if that is known. Otherwise it is timed from when it was first seen."""


@dataclass(frozen=True)
class Standing:
    condition: Condition
    spell: Spell
    last: Moment


def follow(
    before: Mapping[str, Standing],
    conditions: Mapping[str, Condition | None],
    rules: Rulebook,
    hushes: Mapping[str, Sequence[Hush]],
    now: Moment,
    interval: float,
) -> tuple[dict[str, Standing], list[Alert]]:
    """A condition that is absent has ended. One that is `None` could not be seen, and stays as it is."""
    after: dict[str, Standing] = {}
    alerts: list[Alert] = []
    for key in sorted({*before, *conditions}):
        known, condition = before.get(key), conditions.get(key)
        latest = condition or (known.condition if known else None)
        if latest is None or (condition is None and key in conditions):
            after |= {key: known} if known else {}
            continue
        limits = rules.limits_for(latest.subject)
        turn = Turn(
            priced(latest.subject, limits), limits, now, hushes=hushes.get(latest.subject.lineage, ())
        )
        if condition:
            spell = (
                spells.grow(known.spell, turn, gap(known.last, now, interval).observed)
                if known
                else Spell(now.epoch)
            )
            if condition.age is not None:
                spell = replace(spell, seconds=condition.age, usd=turn.cost(condition.age))
            if spell.seconds >= condition.after:
                words = {"detail": condition.headline, "lines": condition.lines}
                spell = spells.speak(
                    spell, turn, condition.kind, condition.topic, loud_due=condition.loud, **words
                )
            after[key] = Standing(condition, spell, now)
            alerts += turn.alerts
        elif known:
            spells.end(known.spell, turn, latest.topic, "over")
            alerts += (replace(alert, detail=latest.over) for alert in turn.alerts)
    return after, alerts
