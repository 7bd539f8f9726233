"""Finds what a name means, and explains it: a running workload, one that has ended, or whatever an alert names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from watchdog.errors import WatchdogError
from watchdog.policy.thresholds import Rulebook
from watchdog.reports import explanation
from watchdog.reports.explain_ended import explain_ended
from watchdog.reports.explain_running import explain_running
from watchdog.reports.explanation import Explanation, View
from watchdog.reports.fleet_summary import Row, worst_first
from watchdog.store import open_alerts, past, queries
from watchdog.store.past import EndedRun
from watchdog.store.reader import StateReader

Rules = Callable[[], Rulebook]
"""Gives the present rules. Only a workload that has ended needs them."""

# An array can have thousands of tasks of one name.
MOST_ENDED = 100


class Found(NamedTuple):
    """One thing that a name can mean."""

    row: Row
    """It has at least `id`, `name`, `lane`, `owner` and `state`."""
    explain: Callable[[Rules, View], Explanation]


def find(reader: StateReader, name: str, *, only_ended: bool = False) -> list[Found]:
    """Returns the running workloads of a name, worst first; failing that those that have ended, latest first.

    The empty name is that of all that the reader shows.
    """
    hint = ""
    try:
        rows = [] if only_ended else queries.find(reader, name) if name else reader.workload_rows()
    except queries.NoSuchWorkload as error:
        rows, hint = [], error.hint
    if rows:
        return [Found(row, partial(_running, reader, row)) for row in worst_first(rows)]
    if runs := past.ended_runs(reader, name, MOST_ENDED):
        return [Found(_row(run), partial(_ended, reader, run)) for run in runs]
    if sent := past.alerts_naming(reader, name, 1):
        row = explanation.common_fields(sent[0].alert.subject, ())
        return [Found(row, partial(_named_by_alerts, reader, row["id"]))]
    if not name:
        raise WatchdogError("nothing is kept of that any more.")
    where = "among those that have ended" if only_ended else "running or ended"
    fix = hint or "Try its job id. Ended runs are kept for keep_totals."
    raise WatchdogError(f"no workload is called {name}, {where}. {fix}")


def _row(run: EndedRun) -> Row:
    return explanation.common_fields(run.workload, ()) | {"state": "ended"}


def _running(reader: StateReader, row: Row, _: Rules, view: View) -> Explanation:
    return explain_running(reader, row, view)


def _ended(reader: StateReader, run: EndedRun, rules: Rules, view: View) -> Explanation:
    return explain_ended(reader, run, rules(), view)


def _named_by_alerts(reader: StateReader, subject_id: str, _: Rules, view: View) -> Explanation:
    """Explains something that has no samples, such as a node, a cluster or a VM with no GPUs."""
    sent = past.alerts_naming(reader, subject_id, view.most_alerts)
    subject = sent[-1].alert.subject
    kinds = [each.kind for each in open_alerts.beyond_the_fleet(reader) if each.subject.id == subject_id]
    now = f"open: {', '.join(kinds)}" if kinds else "no alert is open for it"
    sections = {
        "Now": [now, *filter(None, [subject.place])],
        "Sent": list(explanation.sent_lines(sent, view)),
    }
    return Explanation(sections, explanation.common_fields(subject, sent))
