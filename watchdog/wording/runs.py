"""Words what became of a detached run, for its alert and for `triage`."""

from collections.abc import Sequence

from watchdog.model import Alert, Kind, RunFiles, RunLog, RunVerdict
from watchdog.model.facts import RunEnded, RunUnreadable
from watchdog.text import when
from watchdog.wording.message import Link, Message, one_each
from watchdog.wording.phrases import icon, title, whereabouts


def ended(alert: Alert, facts: RunEnded) -> Message:
    verdict = facts.verdict
    lines = [causes(verdict), *consequences(verdict, facts.files, facts.log)]
    stopping = when(verdict.presence == "stopping", "Its VM is still stopping: wait before you launch again.")
    return message(alert, result(verdict, facts.files), lines, facts.log, stopping)


def unreadable(alert: Alert, facts: RunUnreadable) -> Message:
    return message(alert, "how its run stands is not known", [f"Cause: {facts.problem}"])


def message(
    alert: Alert, what: str, lines: Sequence[str], log: RunLog | None = None, last: str = ""
) -> Message:
    """Lays out any alert about a detached run. A list of many keeps all but the lines of its log."""
    link = Link(log.name, log.url) if log else None
    quoted = [f"│ {line}" for line in log.tail] if log else []
    return Message(
        icon(alert, "✅" if alert.kind in (Kind.RUN_DONE, Kind.RESOLVED) else "⚠️"),
        title(alert, what, with_total=False),
        [*one_each((*lines, *quoted, last)), whereabouts(alert.subject, link)],
        essentials=[each for each in (*lines, last, link) if each],
    )


def result(verdict: RunVerdict, files: RunFiles) -> str:
    """Says how a run stands, in one clause."""
    match verdict.result:
        case "done":
            return (
                "the run is done"
                if files.done
                else "the run ended with exit code 0, but its marker is missing"
            )
        case "failed":
            return "the run failed" + when(files.exit_code is not None, f" with exit code {files.exit_code}")
        case "running":
            code = when(verdict.ended, "its exit code is 0, but ")
            return f"{code}there is no marker yet, and its VM is {verdict.presence}"
        case "vanished":
            return f"its VM is {verdict.presence}, with no marker or exit code"
        case "unknown" if verdict.presence == "unknown":
            return files.problem or "there is no marker, and its VM could not be looked up"
        case _:
            return files.problem or f"its VM seems to be {verdict.presence}, which is not confirmed yet"


def causes(verdict: RunVerdict) -> str:
    """Says why a VM may have vanished."""
    deadline = when(verdict.past_deadline, "It had reached its time limit.")
    return f"{deadline} {when(verdict.spot, 'It was a spot VM, and may have been preempted.')}".strip()


def consequences(verdict: RunVerdict, files: RunFiles, log: RunLog | None) -> list[str]:
    """Says what a run has left behind, and what to do about it."""
    results = files.results_url
    if verdict.result == "done":
        return [f"Results: {results}" if files.has_results else f"No results are in {results} yet."]
    if verdict.result not in ("failed", "vanished"):
        return []
    lines = (
        when(verdict.result == "vanished", "Count it as a failure until its log shows otherwise."),
        log and log.hint,
        f"Partial results: {results}" if files.has_results else "There are no partial results.",
        when(files.stale, f"Ignored, as from before its last start: {', '.join(files.stale)}."),
        when(not files.has_log and not files.has_stale_log, "It left no log."),
    )
    return [line for line in lines if line]
