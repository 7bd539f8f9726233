"""Words where a workload stands, by its open conditions. Its state is of one sample, and can differ from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from watchdog.model import Condition
from watchdog.model.kinds import NOT_WASTE
from watchdog.policy.timer import Timer

Row = dict[str, Any]


class Words(NamedTuple):
    """How a condition of a workload is shown."""

    phrase: str
    """It follows "it is"."""
    states: tuple[str, ...]
    """Those that a sample can have while it plainly holds, the usual one first."""


# The graver come first.
WORDS = {
    Condition.CRASH_LOOP: Words("in a crash loop", ("idle", "starting", "unknown")),
    Condition.IDLE: Words("idle", ("idle",)),
    Condition.HANG: Words("possibly hung", ("hung",)),
    Condition.FAULT: Words("showing a GPU fault", ("fault",)),
    Condition.PARTIAL_IDLE: Words("partly idle", ("partial",)),
    Condition.LOW_USE: Words("barely used", ("busy", "idle", "partial")),
    Condition.UNOBSERVABLE: Words("out of sight", ("unknown", "starting")),
}


def condition_rows(timers: Mapping[Condition, Timer], *, priced: bool) -> list[Row]:
    """Returns the `conditions` of a workload's public row."""
    return [
        {
            "condition": str(condition),
            "alert": "loud" if timer.loud else "quiet" if timer.announced else None,
            "clearing": timer.is_clearing,
            "since": int(timer.since),
            "seconds": round(timer.seconds, 1),
            "gpu_hours": round(timer.gpu_seconds / 3600, 4),
            "wasted_usd": round(timer.usd, 4)
            if (priced or timer.usd) and condition not in NOT_WASTE
            else None,
        }
        for condition in (WORDS if timers else ())
        if (timer := timers.get(condition))
    ]


def words_of(condition: Row) -> Words:
    return WORDS[Condition(condition["condition"])]


def announced(row: Row) -> list[Row]:
    """Returns a workload's conditions that have an open alert. The first release's rows have none."""
    return [each for each in row.get("conditions", ()) if each["alert"]]


def holding(row: Row) -> list[Row]:
    """Returns the conditions to name: those that were announced and go on, or else one that the state shows."""
    going_on = [each for each in row.get("conditions", ()) if not each["clearing"]]
    # One restart is no crash loop.
    shown = (
        e for e in going_on if words_of(e).states == (row["state"],) or e["condition"] == Condition.LOW_USE
    )
    return [each for each in going_on if each["alert"]] or [*shown][:1]


def has_idle_holder(row: Row) -> bool:
    """Whether someone holds an idle card of a shared host. What its other cards do is no part of that."""
    return row.get("free_gpus") is not None and row["state"] in ("idle", "partial") and bool(row["idle_gpus"])


def is_at_odds(row: Row) -> bool:
    """Whether the latest sample does not show what an open alert says. One sample ends no episode."""
    conditions = holding(row)
    if has_idle_holder(row):
        return False
    return bool(conditions) and all(row["state"] not in words_of(each).states for each in conditions)


def steady_state(row: Row) -> str:
    """Returns the state, unless a sample with some work is at odds with an alert. Unknown stays unknown."""
    if row["state"] in ("busy", "partial") and is_at_odds(row):
        return words_of(holding(row)[0]).states[0]
    return str(row["state"])


def clearing(condition: Row) -> str:
    return f"no longer {words_of(condition).phrase}, and that alert ends once this has lasted"
