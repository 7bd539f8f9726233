"""The stored forms of what the engine remembers."""

from watchdog.engine.records import DetachedRun
from watchdog.policy import state
from watchdog.policy.absence import Absence
from watchdog.policy.detection import ActiveCondition, UnusedRun
from watchdog.policy.hysteresis import Hysteresis
from watchdog.policy.phase import Phase
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import Cost, Timer
from watchdog.store.codec import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    WHOLE_OR_TEXT,
    Form,
    choice,
    list_of,
    map_of,
    optional,
    row,
)
from watchdog.store.forms.alerts import CONDITION, FACTS, REASON
from watchdog.store.forms.workloads import BARRIER, EVIDENCE, MACHINE, MOMENT, SUBJECT

THRESHOLDS = Form(
    Thresholds,
    idle_percent=NUMBER,
    advisory_after=NUMBER,
    escalation_after=NUMBER,
    backstop_after=NUMBER,
    remind_after=NUMBER,
    once_per_phase=FLAG,
    gpu_phases=list_of(TEXT),
    partial_after=NUMBER,
    hang_after=NUMBER,
    low_use_percent=NUMBER,
    low_use_after=NUMBER,
    unused_runs=WHOLE,
    loud_gpu_hours=NUMBER,
    escalate_at_usd=NUMBER,
    unobservable_after=NUMBER,
    blind_after=NUMBER,
    linger_after=NUMBER,
    contention_after=NUMBER,
    idle_ok_cap=NUMBER,
    ignore=FLAG,
    usd_per_hour=optional(NUMBER),
    owner=optional(TEXT),
    routing=map_of(WHOLE_OR_TEXT),
    origins=map_of(TEXT),
    rule=optional(TEXT),
    may_ring=FLAG,
)
_COST = row(Cost, NUMBER, NUMBER, NUMBER)
_HYSTERESIS = Form(
    Hysteresis,
    threshold=NUMBER,
    clear=NUMBER,
    stretch=NUMBER,
    returns=WHOLE,
    longest_pause=NUMBER,
    told=FLAG,
    ended=optional(NUMBER),
)
_TIMER = Form(
    Timer,
    since=NUMBER,
    seconds=NUMBER,
    gpu_seconds=NUMBER,
    usd=NUMBER,
    announced=FLAG,
    loud=FLAG,
    reminders=WHOLE,
    last_loud=NUMBER,
    repeat_due=FLAG,
    severity=WHOLE,
    on_it=optional(row(lambda *cells: cells, NUMBER, NUMBER)),
    hysteresis=optional(_HYSTERESIS),
    dormant=FLAG,
)
_IDLE = Form(
    state.IdleMemory,
    samples=WHOLE,
    util_sum=NUMBER,
    last_busy=optional(WHOLE),
    in_doubt=NUMBER,
    advised_phases=list_of(TEXT),
    escalated_phases=list_of(TEXT),
    cards=list_of(WHOLE),
)
_PARTIAL_IDLE = Form(
    state.PartialIdleMemory,
    seconds=list_of(optional(NUMBER)),
    since_busy=list_of(WHOLE),
    excess=list_of(NUMBER),
)
_HANG = Form(
    state.HangMemory, low_watts=NUMBER, high_watts=NUMBER, since_stray=WHOLE, counted=FLAG, seconds=NUMBER
)
_LOW_USE = Form(
    state.LowUseMemory,
    window=list_of(row(state.Stretch, NUMBER, WHOLE, WHOLE, list_of(NUMBER), NUMBER, NUMBER)),
    counted=FLAG,
    new_seconds=NUMBER,
    new_barely_used=NUMBER,
    longest_pause=NUMBER,
    limit=NUMBER,
)
_CRASH_LOOP = Form(state.CrashLoopMemory, runs=WHOLE, this_run=NUMBER, last_idle=optional(NUMBER))
WORKLOAD_STATE = Form(
    state.WorkloadState,
    status=choice("busy", "idle", "partial", "hung", "fault", "starting", "unknown"),
    reason=REASON,
    gpu_util=optional(list_of(optional(NUMBER))),
    idle_gpus=optional(WHOLE),
    free_gpus=WHOLE,
    barrier=optional(BARRIER),
    evidence=optional(EVIDENCE),
    cards=list_of(TEXT),
    gpu_type=optional(TEXT),
    boot=optional(TEXT),
    phase=Form(Phase, stated=optional(TEXT), stale=FLAG, logged=optional(TEXT)),
    last_seen=optional(MOMENT),
    last_usable=optional(MOMENT),
    from_start=FLAG,
    busy_samples=WHOLE,
    peak_watts=NUMBER,
    remainder=FLAG,
    unlisted_since=optional(NUMBER),
    finished=FLAG,
    absence=optional(Form(Absence, since=MOMENT, answers=FLAG)),
    comebacks=WHOLE,
    first_source=TEXT,
    earlier=_COST,
    holders=map_of(TEXT, keys=CONDITION),
    timers=map_of(_TIMER, keys=CONDITION),
    dormant=map_of(_TIMER, keys=CONDITION),
    idle=_IDLE,
    partial_idle=optional(_PARTIAL_IDLE),
    low_use=optional(_LOW_USE),
    hang=optional(_HANG),
    crash_loop=optional(_CRASH_LOOP),
)
PREVIOUS_RUN = Form(
    state.PreviousRun,
    ended=NUMBER,
    stated_phase=optional(TEXT),
    crash_loop=optional(_CRASH_LOOP),
    crash_loop_timer=optional(_TIMER),
    last_seen=optional(MOMENT),
    subject=optional(SUBJECT),
    source=TEXT,
    scope=TEXT,
    idle=_COST,
    id=TEXT,
    state=optional(WORKLOAD_STATE),
)
ACTIVE_CONDITION = Form(
    ActiveCondition,
    subject=SUBJECT,
    facts=FACTS,
    timer=_TIMER,
    last_seen=MOMENT,
    sources=list_of(TEXT),
    scope=TEXT,
    behind=list_of(TEXT),
    missed=FLAG,
    runs=list_of(row(UnusedRun, TEXT, NUMBER, NUMBER, _COST)),
)
DETACHED_RUN = Form(
    DetachedRun,
    name=TEXT,
    zone=TEXT,
    machine=optional(MACHINE),
    absences=WHOLE,
    settled=optional(NUMBER),
    ended=optional(NUMBER),
    again=FLAG,
)
