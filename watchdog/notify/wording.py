"""Words each alert. The first two lines are all that a lock screen shows."""

from collections.abc import Callable

from watchdog.model import Alert, Kind
from watchdog.notify import evidence, phrases
from watchdog.notify.markup import Bold, Line, Link, Text, as_plain, dotted
from watchdog.text import count, span, when

_NOTHING_STOPPED = "Nothing was stopped."
_LANES = {
    "gcp": "GCP",
    "runpod": "RunPod",
    "slurm": "Slurm",
    "kubernetes": "Kubernetes",
    "htcondor": "HTCondor",
}


def word(alert: Alert) -> Text:
    body = _resolved(alert) if alert.kind is Kind.RESOLVED else _TOPICS.get(alert.topic, _found)(alert)
    return [*(line for line in body if any(line)), [f"[{alert.kind}]"]]


def _found(alert: Alert) -> Text:
    """What was found in a listing, and comes with its own sentences."""
    workload, over = alert.workload, alert.kind in (Kind.RESOLVED, Kind.RUN_DONE)
    what, _, more = alert.detail.replace("{time}", span(alert.seconds)).partition(". ")
    costly = alert.topic in ("linger", "leak")
    if alert.kind is Kind.RESOLVED and alert.topic != "run":
        return [["✅ ", Bold(workload.name), f" {what}"], [f"It lasted {span(alert.seconds)}"]]
    return [
        _opening(alert, "✅" if over else "⚠️", what.rstrip("."), total=costly and bool(alert.wasted_usd)),
        [more],
        [phrases.outlook(workload, alert.time) if costly else ""],
        *([line] for line in alert.lines),
        dotted(*phrases.whereabouts(workload)[::2], Link(*alert.link) if alert.link else None),
    ]


def _unsaved(alert: Alert) -> Text:
    return [
        ["🚨 " if alert.loud else "✅ ", Bold("gpu-watchdog"), f": {alert.detail}"],
        *([line] for line in alert.lines),
    ]


def headline(alert: Alert) -> str:
    return as_plain(word(alert)[:1])


def _opening(alert: Alert, quiet_icon: str, what: str, *, total: bool = True) -> Line:
    so_far = phrases.total(alert) if total else None
    return [
        f"{'🚨' if alert.loud else quiet_icon} ",
        Bold(alert.workload.name),
        f": {what}",
        f", {so_far} so far" if so_far else "",
    ]


def _context(alert: Alert, *observations: str) -> Text:
    workload = alert.workload
    waiting = alert.waiting if alert.topic in ("idle", "width", "hang", "loop") else 0
    unlisted = workload.unlisted_since and span(max(0, alert.time - workload.unlisted_since))
    return [
        dotted(alert.phase and f"Phase {alert.phase}", *observations),
        phrases.whereabouts(workload),
        [when(waiting, f"{count(waiting, 'job')} waiting for GPUs on this cluster.")],
        [when(workload.remainder, "Its other GPUs belong to jobs, which may be working.")],
        [f"Judged from {workload.sampled_by}." if workload.sampled_by else ""],
        [f"It could not be listed for the last {unlisted}, so it may have ended." if unlisted else ""],
    ]


def _still(alert: Alert) -> str:
    return "still " if alert.repeat else ""


def _idle(alert: Alert) -> Text:
    workload = alert.workload
    return [
        _opening(alert, "💤", f"{phrases.held(workload)} {_still(alert)}idle for {span(alert.seconds)}"),
        [phrases.outlook(workload, alert.time)],
        *_context(alert, *evidence.observations(alert.evidence, workload.gpu_count)),
        [f"{evidence.advice(alert)} {_NOTHING_STOPPED}"],
    ]


def _loop(alert: Alert) -> Text:
    what = "has not been seen to work" if alert.kind is Kind.UNOBSERVABLE else "has not worked"
    return [
        _opening(alert, "🔁", f"crash loop on {phrases.held(alert.workload)}"),
        [f"It {what} in {span(alert.seconds)} and {alert.detail}"],
        [phrases.outlook(alert.workload, alert.time)],
        *([line] for line in alert.lines),
        *_context(alert),
        [f"Its start-up log should say why it ends. {_NOTHING_STOPPED}"],
    ]


def _width(alert: Alert) -> Text:
    workload, cards = alert.workload, alert.cards or 0
    price = phrases.outlook(workload, alert.time, cards / (workload.gpu_count or cards))
    return [
        _opening(
            alert, "🪫", f"{cards} of {phrases.held(workload)} {_still(alert)}idle for {span(alert.seconds)}"
        ),
        [f"Idle: GPU{'s' * (cards > 1)} {alert.detail}", f", at {price}" if workload.usd_per_hour else ""],
        *_context(alert),
        [f"The others are working. Use all of them, or run this on fewer. {_NOTHING_STOPPED}"],
    ]


def _hang(alert: Alert) -> Text:
    stuck = "kernel" if alert.workload.gpu_count == 1 else "collective"
    return [
        _opening(
            alert,
            "🌀",
            f"{phrases.held(alert.workload)} may {_still(alert)}be hung, for {span(alert.seconds)}",
        ),
        [phrases.outlook(alert.workload, alert.time)],
        [alert.detail],
        *_context(alert),
        [f"A stuck {stuck} looks like this. Check whether its log still moves. {_NOTHING_STOPPED}"],
    ]


def _fault(alert: Alert) -> Text:
    lasting = f", {_still(alert)}there after {span(alert.seconds)}" if alert.loud else ""
    return [
        _opening(alert, "⚠️", f"GPU fault on {phrases.held(alert.workload)}{lasting}", total=False),
        [alert.detail],
        [phrases.outlook(alert.workload, alert.time)],
        *_context(alert),
        [f"Look for Xid errors in its kernel log, and tell whoever runs the machine. {_NOTHING_STOPPED}"],
    ]


def _unseen(alert: Alert) -> Text:
    workload = alert.workload
    what = "booting" if workload.stage == "booting" else "out of sight"
    return [
        _opening(
            alert,
            "🙈",
            f"{phrases.held(workload)} {_still(alert)}{what} for {span(alert.seconds)}",
            total=False,
        ),
        [phrases.outlook(workload, alert.time)],
        [f"Cause: {alert.detail}"],
        *_context(alert),
        [f"It may be working or idle; the watchdog cannot tell. {_NOTHING_STOPPED}"],
    ]


def _subject(alert: Alert) -> Line:
    workload = alert.workload
    lane = "" if workload.id.startswith("gateway:") else _LANES.get(workload.lane, "")
    return [f"{lane} " if lane and workload.name != workload.lane else "", Bold(workload.name)]


def _outage(alert: Alert) -> Text:
    hidden, price = alert.cards or 0, alert.workload.usd_per_hour
    which = count(hidden, "workload") + (f" at ${price:,.2f}/h" if price else "")
    if alert.cause == "adopted":
        mend = 'Set sample_via to "srun" or "prometheus" for this cluster. This is said once.'
        return [
            ["🙈 ", *_subject(alert), f": SSH cannot reach {count(hidden, 'job')}"],
            [alert.detail],
            [mend],
        ]
    if alert.cause == "shared":
        mend = "Such jobs are listed as unknown, and get no idle alerts. This is said once."
        return [
            ["🙈 ", *_subject(alert), f": {count(hidden, 'job')} on shared cards cannot be judged"],
            [alert.detail],
            [mend],
        ]
    if alert.cause == "partial":
        effect = "The rest is watched as usual." + when(hidden, f" The last known there ({which}) are kept.")
    elif alert.cause == "listing":
        effect = "New workloads go unnoticed." + when(hidden, f" The last known ({which}) are kept.")
    else:
        effect = f"Out of sight behind it: {which}." if hidden else "Nothing behind it can be seen."
    what = {
        "listing": "cannot be listed",
        "partial": "can be listed only in part",
        "gateway": "cannot be reached",
        "expired": "needs a new login",
    }[alert.cause]
    return [
        [f"{'🚨' if alert.loud else '🙈'} ", *_subject(alert), f" {what}; blind for {span(alert.seconds)}"],
        [alert.detail],
        [effect],
    ]


_OUTCOMES = {
    "working": "is working again",
    "busy": "is working again",
    "spinning": "no longer reads idle, though it draws little power and may be hung",
    "idle": "no longer looks hung; it is idle",
    "seen": "can be seen again",
    "booted": "has booted",
    "mended": "shows no GPU fault any more",
    "restarted": "has restarted",
    "stable": "has stopped restarting",
    "off": "is no longer watched for this",
    "changed": "has other GPUs now",
    "taken": "has its GPUs counted under another workload now",
    "gone": "is no longer running",
}
_WHAT_IT_WAS = {
    "idle": "{gpus} sat idle for {time}",
    "loop": "Its crash loop lasted {time}",
    "width": "Some of its GPUs sat idle for {time}",
    "hang": "It looked hung for {time}",
    "fault": "The fault lasted {time}",
    "unseen": "It was out of sight for {time}",
}


def _resolved(alert: Alert) -> Text:
    workload = alert.workload
    if alert.topic not in (*_WHAT_IT_WAS, "outage"):
        return _TOPICS.get(alert.topic, _found)(alert)
    if alert.topic == "outage":
        now = (
            "has left the config, and is no longer watched"
            if alert.cause == "off"
            else "is no longer a blind spot"
        )
        return [
            ["✅ ", *_subject(alert), f" {now}"],
            [f"The watchdog was blind to it for {span(alert.seconds)}"],
        ]
    outcome = (
        "is no longer watched"
        if alert.cause == "gone" and workload.lane == "host"
        else _OUTCOMES[alert.cause]
    )
    total = phrases.total(alert) if alert.topic not in ("fault", "unseen") else None
    was = _WHAT_IT_WAS[alert.topic].format(gpus=phrases.held(workload), time=span(alert.seconds))
    return [
        ["✅ ", Bold(workload.name), f" {outcome}"],
        [was, f", {total} in all" if total else ""],
        [workload.place],
    ]


_TOPICS: dict[str, Callable[[Alert], Text]] = {
    "idle": _idle,
    "loop": _loop,
    "width": _width,
    "hang": _hang,
    "fault": _fault,
    "unseen": _unseen,
    "outage": _outage,
    "state": _unsaved,
    "digest": lambda alert: [["🧾 ", Bold(alert.lines[0])], *([line] for line in alert.lines[1:])],
}
