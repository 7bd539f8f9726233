"""One self-contained page: the fleet now, and what a period cost. It has no script, and loads nothing."""

import math
from functools import cache
from pathlib import Path

import jinja2

from watchdog import text
from watchdog.reports import bill_notes
from watchdog.reports.page.past import Past, look_back
from watchdog.reports.page.present import Present, look_at
from watchdog.reports.period import Period, local
from watchdog.store import alert_history, liveness
from watchdog.store.reader import StateReader
from watchdog.wording import bill
from watchdog.wording.message import LONGEST_PIECE


def of_state(folder: Path, period: Period, now: float, by: str = "workload") -> str:
    """Returns the page from the stored state alone. `by` adds a table, if it has none of that grouping."""
    with StateReader(folder) as reader:
        alerts = [
            each.alert for each in alert_history.since(reader, math.inf, with_outstanding=True) if each.active
        ]
        present = look_at(reader, alerts, now, is_running=liveness.is_running(folder))
        return render(present, look_back(reader, period, now, by), live=False)


def render(present: Present, past: Past, *, live: bool) -> str:
    return _template().render(present=present, past=past, live=live)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "dollars": text.dollars,
        "span": text.span,
        "hours": bill.hours,
        "waste": bill.waste,
    }
    environment.filters |= {"clean": text.clean, "dates": bill_notes.dates, "local": local}
    environment.globals |= {
        "gpus": text.gpus,
        "count": text.count,
        "share": bill.share,
        "change": bill.change,
    }
    return environment.get_template("page.html")


def _printable(value: object) -> object:
    """Escaping leaves in secrets, and the characters that turn the rest of a line around."""
    return text.clean(value, LONGEST_PIECE) if type(value) is str else value
