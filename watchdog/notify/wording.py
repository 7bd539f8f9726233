"""Words each alert. The first two lines are all that a lock screen shows."""

from watchdog.model import Alert, Kind
from watchdog.notify import phrases
from watchdog.notify.markup import Bold, Text, as_plain
from watchdog.text import span

_NOTHING_STOPPED = "Nothing was stopped."


def word(alert: Alert) -> Text:
    body = _resolved(alert) if alert.kind is Kind.RESOLVED else _idle(alert)
    return [*body, [f"[{alert.kind}]"]]


def headline(alert: Alert) -> str:
    return as_plain(word(alert)[:1])


def _idle(alert: Alert) -> Text:
    workload, total = alert.workload, phrases.total(alert)
    still = "still " if alert.kind is Kind.REMINDER else ""
    what = f": {phrases.held(workload)} {still}idle for {span(alert.seconds)}"
    return [
        ["🚨 " if alert.loud else "💤 ", Bold(workload.name), what, f", {total} so far" if total else ""],
        [line] if (line := phrases.outlook(workload, alert.time)) else [],
        [f"Phase {alert.phase}"] if alert.phase else [],
        phrases.whereabouts(workload),
        [f"{_advice(alert)} {_NOTHING_STOPPED}"],
    ]


def _advice(alert: Alert) -> str:
    if alert.cause == "cpu-phase":
        step = "Uploads need" if "upload" in (alert.phase or "").lower() else "This phase seems to need"
        return f"{step} no GPUs: move this step to a CPU machine."
    return (
        "If it is finished or stuck, release the GPUs." if alert.loud else "Check that it still needs them."
    )


def _resolved(alert: Alert) -> Text:
    workload, total = alert.workload, phrases.total(alert)
    outcome = {"working": "is working again", "restarted": "has restarted", "gone": "has ended"}[alert.cause]
    return [
        ["✅ ", Bold(workload.name), f" {outcome}"],
        [
            f"{phrases.held(workload)} sat idle for {span(alert.seconds)}",
            f", {total} in all" if total else "",
        ],
        [workload.place],
    ]
