"""Reads the families of runs that have ended without using their GPUs."""

import contextlib

from watchdog.model import Condition
from watchdog.policy.detection import ActiveCondition
from watchdog.store.forms.state import ACTIVE_CONDITION
from watchdog.store.reader import StateReader


def unused_families(reader: StateReader) -> dict[str, ActiveCondition]:
    """Returns them by id, announced or not. One that cannot be read is the daemon's to report."""
    found = {}
    query = "SELECT id, record FROM conditions WHERE condition = ?"
    for key, record in reader.connection.execute(query, (Condition.UNUSED_RUNS.value,)):
        with contextlib.suppress(ValueError):
            found[key] = ACTIVE_CONDITION.load(record)
    return found
