"""The stored forms of alerts, with their facts and reasons."""

from typing import Any

from watchdog.model import (
    Alert,
    Circumstances,
    Condition,
    Kind,
    Outcome,
    RunFiles,
    RunLog,
    RunVerdict,
    Tier,
    facts,
    reasons,
)
from watchdog.store.codec import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    Form,
    choice,
    later,
    list_of,
    member_of,
    one_of,
    optional,
    row,
)
from watchdog.store.forms.workloads import EVIDENCE, SUBJECT

CONDITION = member_of(Condition)

_CARD = row(reasons.CardPlace, WHOLE, optional(TEXT))
_SOME_IDLE = Form(reasons.SomeIdle, cards=list_of(_CARD), total=WHOLE, users=list_of(TEXT))
_SPINNING = Form(reasons.Spinning, spinning=WHOLE, total=WHOLE, watts=NUMBER, limit_watts=NUMBER)
REASON_FORMS: dict[str, Form[Any]] = {
    "working": Form(reasons.Working, busy=WHOLE, total=WHOLE),
    "all-idle": Form(reasons.AllIdle, total=WHOLE, idle_percent=NUMBER, some_empty=FLAG),
    "all-free": Form(reasons.AllFree, total=WHOLE),
    "some-idle": _SOME_IDLE,
    "spinning": _SPINNING,
    "problem": Form(reasons.Problem, text=TEXT),
    "listing-errors": Form(reasons.ListingErrors, texts=list_of(TEXT)),
    "partly-read": Form(reasons.PartlyRead, read=WHOLE, total=WHOLE),
    "ambiguous": Form(reasons.Ambiguous, first=TEXT, second=TEXT),
    "not-judged": Form(
        reasons.NotJudged,
        why=choice(
            "not-sampled",
            "no-gpus",
            "mig",
            "past-deadline",
            "listing-failed",
            "reassigned",
            "overdue",
            "absent",
        ),
    ),
    "card-fault": Form(reasons.CardFault, card=_CARD, fault=TEXT),
    "card-lost": Form(reasons.CardLost, said=TEXT),
    "cards-missing": Form(reasons.CardsMissing, missing=WHOLE, total=WHOLE, uuids=list_of(TEXT)),
}
REASON = one_of(REASON_FORMS)

_RUN_VERDICT = Form(
    RunVerdict,
    result=choice("done", "failed", "vanished"),
    presence=choice("starting", "running", "stopping", "halted", "gone", "unknown"),
    ended=optional(NUMBER),
    past_deadline=FLAG,
    spot=FLAG,
)
_RUN_FILES = Form(
    RunFiles,
    done=optional(NUMBER),
    failed=optional(NUMBER),
    exit_code=optional(WHOLE),
    exited=optional(NUMBER),
    has_log=FLAG,
    has_results=FLAG,
    results_url=TEXT,
    is_empty=FLAG,
    stale=list_of(TEXT),
    has_stale_log=FLAG,
    problem=optional(TEXT),
)
_RUN_LOG = Form(RunLog, name=TEXT, url=TEXT, hint=optional(TEXT), tail=list_of(TEXT))
_QUOTA_HOLDER = Form(facts.QuotaHolder, name=TEXT, amount=NUMBER, waste=CONDITION)
_LEAKED = Form(facts.LeakedWorkload, name=TEXT, gpus=WHOLE, status=TEXT)
_BLOCKED = Form(facts.BlockedJob, name=TEXT, owner=TEXT, gpus=WHOLE, seconds=NUMBER)
_BLOCKER = Form(
    facts.Blocker,
    name=TEXT,
    owner=optional(TEXT),
    gpus=optional(WHOLE),
    waste=CONDITION,
    seconds=NUMBER,
    idle_gpus=optional(WHOLE),
)
_WASTE = Form(facts.Waste, usd=optional(NUMBER), unpriced_gpu_hours=NUMBER, name=TEXT, owner=optional(TEXT))
_BILL: Form[facts.BillSummary] = Form(
    facts.BillSummary,
    seconds=NUMBER,
    held_gpu_hours=NUMBER,
    idle_gpu_hours=NUMBER,
    unobserved_gpu_hours=NUMBER,
    total=_WASTE,
    worst=list_of(_WASTE),
    spent_usd=optional(NUMBER),
    unpriced_gpu_hours=NUMBER,
    low_use_gpu_hours=optional(NUMBER),
    previous=optional(later(lambda: _BILL)),
)
_MISSED = Form(
    facts.MissedAlert, headline=TEXT, owner=optional(TEXT), time=NUMBER, state=choice("open", "over", "once")
)
FACT_FORMS: dict[str, Form[Any]] = {
    "idle": Form(facts.Idle, cpu_only_phase=FLAG, never_worked=FLAG, spikes=FLAG, cards=optional(_SOME_IDLE)),
    "crash-loop": Form(facts.CrashLoop, restarts=WHOLE, unobservable=optional(REASON)),
    "partial-idle": Form(facts.PartialIdle, idle=_SOME_IDLE),
    "low-use": Form(
        facts.LowUse,
        percent=NUMBER,
        window=NUMBER,
        busy_share=NUMBER,
        unused_share=NUMBER,
        held=optional(_SOME_IDLE),
    ),
    "unused-runs": Form(facts.UnusedRuns, count=WHOLE, latest=TEXT),
    "hang": Form(facts.Hang, cards=_SPINNING, earlier_watts=optional(NUMBER), held=optional(_SOME_IDLE)),
    "fault": Form(facts.Fault, reason=REASON),
    "unobservable": Form(facts.Unobservable, reason=REASON, booting=FLAG),
    "blind-spot": Form(
        facts.BlindSpot, cause=choice("listing", "partial", "gateway", "expired"), reason=REASON, hidden=WHOLE
    ),
    "unreadable-jobs": Form(
        facts.UnreadableJobs, cause=choice("adopted", "shared", "managed"), reason=REASON, jobs=WHOLE
    ),
    "run-ended": Form(facts.RunEnded, verdict=_RUN_VERDICT, files=_RUN_FILES, log=optional(_RUN_LOG)),
    "run-unreadable": Form(facts.RunUnreadable, problem=TEXT),
    "lingering": Form(facts.Lingering, phase=optional(TEXT), gpus_working=FLAG),
    "stuck-stopping": Form(facts.StuckStopping, cpus=optional(WHOLE)),
    "quota-full": Form(
        facts.QuotaFull, metric=TEXT, region=optional(TEXT), limit=NUMBER, holders=list_of(_QUOTA_HOLDER)
    ),
    "leak": Form(facts.Leak, gpus=WHOLE, count=WHOLE, named=list_of(_LEAKED)),
    "contention": Form(
        facts.Contention,
        blocked_count=WHOLE,
        blocked=list_of(_BLOCKED),
        blocker_count=WHOLE,
        blockers=list_of(_BLOCKER),
    ),
    "node-restarting": Form(facts.NodeRestarting),
    "node-vanished": Form(facts.NodeVanished, slots=WHOLE),
    "double-bound": Form(facts.DoubleBound, device=TEXT, claims=WHOLE, slots=list_of(TEXT)),
    "state-unsaved": Form(facts.StateUnsaved, error=TEXT),
    "state-set-aside": Form(facts.StateSetAside, path=TEXT, damaged=optional(list_of(TEXT))),
    "state-restored": Form(facts.StateRestored, path=TEXT, aside=optional(TEXT), overwritten=FLAG),
    "watchdog-gap": Form(facts.WatchdogGap, start=NUMBER, end=NUMBER, was_running=FLAG),
    "reload-refused": Form(facts.ReloadRefused, error=TEXT),
    "records-set-aside": Form(facts.RecordsSetAside, path=TEXT, count=WHOLE, named=list_of(TEXT)),
    "digest": Form(
        facts.Digest,
        bill=optional(_BILL),
        error=optional(TEXT),
        storage=list_of(row(lambda *cells: cells, TEXT, NUMBER)),
    ),
    "owner-unreachable": Form(facts.OwnerUnreachable, owner=TEXT, destination=TEXT, error=TEXT),
    "quiet-hours-ended": Form(
        facts.QuietHoursEnded, listed=list_of(_MISSED), count=WHOLE, open=WHOLE, usd_per_hour=NUMBER
    ),
    "preworded": Form(
        facts.Preworded,
        condition=CONDITION,
        kind=member_of(Kind),
        headline=TEXT,
        lines=list_of(TEXT),
        log=optional(_RUN_LOG),
    ),
}
FACTS = one_of(FACT_FORMS)
RESOLVED = Form(facts.Resolved, condition=CONDITION, outcome=member_of(Outcome), last=optional(FACTS))

_CIRCUMSTANCES = Form(
    Circumstances,
    phase=optional(TEXT),
    evidence=optional(EVIDENCE),
    waiting_jobs=WHOLE,
    remainder=FLAG,
    sampled_by=optional(TEXT),
    unlisted_since=optional(NUMBER),
    earlier_seconds=NUMBER,
    earlier_usd=NUMBER,
)
ALERT = Form(
    Alert,
    time=NUMBER,
    subject=SUBJECT,
    facts=one_of({**FACT_FORMS, "resolved": RESOLVED}),
    tier=member_of(Tier),
    repeat=FLAG,
    since=NUMBER,
    seconds=NUMBER,
    wasted_usd=optional(NUMBER),
    gpu_hours=NUMBER,
    circumstances=_CIRCUMSTANCES,
    flapping=NUMBER,
    resolves=optional(member_of(Kind)),
)
