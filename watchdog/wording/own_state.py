"""Words the alerts about the daemon's own state."""

from watchdog.model.facts import RecordsSetAside, StateSetAside, StateUnsaved
from watchdog.model.subject import WATCHDOG
from watchdog.text import count
from watchdog.wording.message import Message, Strong, one_each
from watchdog.wording.phrases import bullets


def problem(facts: StateUnsaved | StateSetAside | RecordsSetAside) -> Message:
    match facts:
        case StateUnsaved(error):
            what = "its state is not being saved"
            lines = [error, "Alerts still go out, but a restart would lose idle clocks and repeat some."]
        case StateSetAside(path):
            what = "its state was corrupt, and was set aside"
            lost = "Idle clocks, snoozes, pinned host keys and history start afresh, so alerts may repeat."
            lines = [lost, f"The old file is {path}"]
        case RecordsSetAside(path, number, named):
            what = f"{count(number, 'record')} of its state could not be read"
            lines = [
                "All else is intact. A clock among these starts afresh, and a waiting alert among them is not sent:",
                *bullets(named, number),
                f"They are kept in the table set_aside of {path}",
            ]
    return Message("🚨", [Strong(WATCHDOG.name), f": {what}"], one_each(lines))
