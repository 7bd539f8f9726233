"""Words the alerts about the daemon itself."""

from collections.abc import Sequence
from datetime import UTC, datetime

from watchdog.model.facts import (
    MOST_NAMED,
    RecordsSetAside,
    ReloadRefused,
    StateRestored,
    StateSetAside,
    StateUnsaved,
    WatchdogGap,
)
from watchdog.model.subject import WATCHDOG
from watchdog.text import count, span, when
from watchdog.wording.message import Message, Strong, one_each
from watchdog.wording.phrases import bullets

_CONTENTS = {
    "idle clocks and open alerts": ("workloads", "states", "previous_runs", "conditions", "detached_runs"),
    "waiting and past alerts": ("alerts", "deliveries"),
    "snoozes": ("snoozes",),
    "pinned host keys": ("pins",),
    "totals": ("runs", "totals", "causes", "waits"),
    "samples": ("runs", "samples"),
}


def problem(facts: StateUnsaved | StateSetAside | RecordsSetAside) -> Message:
    match facts:
        case StateUnsaved(error):
            what = "its state is not being saved"
            lines = [error, "Alerts still go out, but a restart would lose idle clocks and repeat some."]
        case StateSetAside(path, damaged):
            what = "its state was corrupt, and was set aside"
            lines = [_losses(damaged), f"The old file is {path}"]
        case RecordsSetAside(path, number, named):
            what = f"{count(number, 'record')} of its state could not be read"
            lines = [
                "All else is intact. A clock among these starts afresh, and a waiting alert among them is not sent:",
                *bullets(named, number),
                f"They are kept in the table set_aside of {path}",
            ]
    return _message("🚨", what, lines)


def restored(facts: StateRestored) -> Message:
    what = "overwritten" if facts.overwritten else "replaced" if facts.aside else "deleted"
    kept = "Clocks, snoozes and waiting alerts are saved again, but history may be lost."
    return _message(
        "💾",
        f"its state was {what} while it ran",
        [
            kept if facts.overwritten else f"It has written {facts.path} again, and nothing is lost.",
            when(facts.aside, f"The other file is now {facts.aside}"),
            "To restore a backup or start afresh, stop the daemon first.",
        ],
    )


def gap(facts: WatchdogGap) -> Message:
    start, end = (datetime.fromtimestamp(each, UTC) for each in (facts.start, facts.end))
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M}"
    why = "The daemon or its host stood still" if facts.was_running else "The daemon was not running"
    return _message(
        "🕳️",
        f"nothing was watched for {span(facts.end - facts.start)}",
        [
            f"{why} from {start:%Y-%m-%d %H:%M} to {until} UTC.",
            "It is watching again. Idleness in that time was not seen, and is in no total.",
        ],
    )


def reload_refused(facts: ReloadRefused) -> Message:
    lines = facts.error.splitlines()
    named = bullets(lines[:MOST_NAMED], len(lines)) if len(lines) > 1 else lines
    advice = "The old config runs on. Fix this and reload: a restart would fail."
    return _message("⚙️", "the new config was refused", [*named, advice])


def _message(icon: str, what: str, lines: Sequence[str]) -> Message:
    return Message(icon, [Strong(WATCHDOG.name), f": {what}"], one_each(lines))


def _losses(damaged: Sequence[str] | None) -> str:
    if damaged is None:
        return "Idle clocks, snoozes, pinned host keys and history start afresh, so alerts may repeat."
    lost = [name for name, tables in _CONTENTS.items() if not set(tables).isdisjoint(damaged)]
    return f"Lost in part: {'; '.join(lost)}. All else was kept." if lost else "All that it held was kept."
