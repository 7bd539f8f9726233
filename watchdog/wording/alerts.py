"""The way in: `word` takes any alert. mypy checks that every class of facts has its words."""

from typing import assert_never

from watchdog.frozen import replace
from watchdog.model import Alert, Subject, Tier, facts
from watchdog.model.alert import Circumstances
from watchdog.text import span
from watchdog.wording import (
    bill,
    blind_spots,
    clusters,
    machines,
    own_state,
    resolutions,
    runs,
    underuse,
    workloads,
)
from watchdog.wording.message import Message, Strong, one_each
from watchdog.wording.owners import unreachable
from watchdog.wording.phrases import listed_finding
from watchdog.wording.recap import quiet_hours_ended


def word(alert: Alert) -> Message:
    message = replace(_word(alert), kind=alert.kind)
    if not alert.flapping:
        return message
    wait = f"It comes and goes. You will hear that it is over once it has stayed away for {span(alert.flapping)}."
    return replace(message, title=[*message.title, " (flapping)"], lines=[*message.lines, [wait]])


def example_alert(now: float) -> Alert:
    """Returns the made-up alert that `doctor --send-test` sends."""
    subject = Subject(
        "", "", "", "example", "No real machine", gpu_count=8, gpu_type="H100", usd_per_hour=88.49
    )
    idle, phase = facts.Idle(cpu_only_phase=True), Circumstances("upload")
    return Alert(
        now, subject, idle, Tier.LOUD, since=now, seconds=3720, wasted_usd=91.44, circumstances=phase
    )


def example(now: float) -> Message:
    """Returns that alert as a message which says that it is a test."""
    sample = _word(example_alert(now))
    return Message(
        "🧪", ["A test from gpu-watchdog doctor. A real alert looks like this:"], sample.all_lines()
    )


def _word(alert: Alert) -> Message:
    match told := alert.facts:
        case facts.Idle():
            return workloads.idle(alert, told)
        case facts.CrashLoop():
            return workloads.crash_loop(alert, told)
        case facts.PartialIdle():
            return workloads.partial_idle(alert, told)
        case facts.LowUse():
            return underuse.low_use(alert, told)
        case facts.UnusedRuns():
            return underuse.unused_runs(alert, told)
        case facts.Hang():
            return workloads.hang(alert, told)
        case facts.Fault():
            return workloads.fault(alert, told)
        case facts.Unobservable():
            return workloads.unobservable(alert, told)
        case facts.BlindSpot():
            return blind_spots.blind_spot(alert, told)
        case facts.UnreadableJobs():
            return blind_spots.unreadable_jobs(alert, told)
        case facts.RunEnded():
            return runs.ended(alert, told)
        case facts.RunUnreadable():
            return runs.unreadable(alert, told)
        case facts.Lingering():
            return machines.lingering(alert, told)
        case facts.StuckStopping():
            return machines.stuck_stopping(alert, told)
        case facts.QuotaFull():
            return machines.quota_full(alert, told)
        case facts.Leak():
            return clusters.leak(alert, told)
        case facts.Contention():
            return clusters.contention(alert, told)
        case facts.NodeRestarting() | facts.NodeVanished() | facts.DoubleBound():
            return clusters.node_defect(alert, told)
        case facts.StateUnsaved() | facts.StateSetAside() | facts.RecordsSetAside():
            return own_state.problem(told)
        case facts.StateRestored():
            return own_state.restored(told)
        case facts.WatchdogGap():
            return own_state.gap(told)
        case facts.ReloadRefused():
            return own_state.reload_refused(told)
        case facts.Digest():
            return bill.digest(told)
        case facts.OwnerUnreachable():
            return unreachable(told)
        case facts.QuietHoursEnded():
            return quiet_hours_ended(alert, told)
        case facts.Preworded(condition=facts.Digest.condition):
            return Message("🧾", [Strong(told.headline)], one_each(told.lines))
        case facts.Preworded(condition=facts.RunEnded.condition):
            return runs.message(alert, told.headline, told.lines, told.log)
        case facts.Preworded():
            return listed_finding(alert, told.headline, told.lines)
        case facts.Resolved():
            return resolutions.resolved(alert, told)
        case _:
            assert_never(told)
