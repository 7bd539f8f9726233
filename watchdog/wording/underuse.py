"""Words the findings of GPUs that are barely used, or held by runs that never use them."""

from watchdog.model import Alert, Evidence
from watchdog.model.facts import LowUse, UnusedRuns
from watchdog.text import count, span, when
from watchdog.wording import evidence, reasons
from watchdog.wording.message import Message, dotted
from watchdog.wording.phrases import NOTHING_STOPPED, held, icon, running_cost, title
from watchdog.wording.workloads import circumstances, part_held

# With a smaller share of busy samples than this, it works in bursts.
_BURSTY = 0.5


def low_use(alert: Alert, facts: LowUse) -> Message:
    subject, seen = alert.subject, alert.circumstances.evidence
    rate = running_cost(subject, alert.time, facts.unused_share)
    return Message(
        icon(alert, "🐌"),
        title(
            alert,
            f"{part_held(subject, facts.held)} {when(alert.repeat, 'still ')}barely used for {span(alert.seconds)}",
        ),
        [
            [reasons.name_idle(facts.held) if facts.held else ""],
            [usage(facts, len(facts.held.cards) if facts.held else subject.gpu_count)],
            [when(subject.usd_per_hour, "The unused share costs "), rate],
            *circumstances(alert, *evidence.observations(seen, subject.gpu_count)),
        ],
        f"{_advice(facts, seen or Evidence())} {NOTHING_STOPPED}",
    )


def usage(facts: LowUse, gpus: int | None) -> str:
    which = "It" if gpus == 1 else "Its busiest GPU"
    bursts = when(facts.busy_share < _BURSTY, f", in bursts: busy in {facts.busy_share:.0%} of the samples")
    return f"{which} averaged {facts.percent:.0f}% over the last {span(facts.window)}{bursts}"


def _advice(facts: LowUse, seen: Evidence) -> str:
    match evidence.bottleneck(seen):
        case "upload" | "download":
            return "It seems to wait on the network: keep its data on a local disk, or move it in the background."
        case "disk":
            return "It seems to wait on the disk: look for a slow data loader, or checkpoints that come too often."
        case "one core":
            return "It seems to wait on one CPU core: try more data-loader workers, or a larger batch."
        case "cores":
            return "It seems to wait on the CPU: prepare its data ahead of time, or give it more cores."
    if facts.busy_share < _BURSTY:
        return (
            "Look at what it waits for between bursts. If it serves requests, a smaller or shared GPU may do."
        )
    return "Try a larger batch, or a smaller or shared GPU."


def unused_runs(alert: Alert, facts: UnusedRuns) -> Message:
    subject = alert.subject
    return Message(
        icon(alert, "🕳️"),
        title(alert, f"{count(facts.count, 'run')} ended without being seen to use a GPU"),
        [
            [
                f"They sat idle for {span(alert.seconds)} in all, about {span(alert.seconds / facts.count)} each"
            ],
            dotted(f"The latest: {facts.latest}, {held(subject)}", subject.place, subject.owner),
        ],
        f"If they need no GPU, ask for none. If they fail, the latest one's log should say why. {NOTHING_STOPPED}",
    )
