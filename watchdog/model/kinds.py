"""The closed sets of names that describe an alert. Their values are stored, so they never change."""

from enum import StrEnum


class Kind(StrEnum):
    """The public name of an alert: the tag at the end of a message, and `kind` in logs and metrics."""

    ADVISORY = "gpu-idle-advisory"
    ESCALATION = "gpu-idle-escalation"
    REMINDER = "gpu-idle-reminder"
    PARTIAL_IDLE = "gpu-width-advisory"
    LOW_USE = "gpu-low-use"
    UNUSED_RUNS = "gpu-unused-runs"
    HANG = "gpu-hang-suspected"
    FAULT = "gpu-fault"
    UNOBSERVABLE = "gpu-unobservable"
    LANE_BLIND = "lane-blind"
    RUN_DONE = "run-done"
    RUN_FAILED = "run-failed"
    RUN_VANISHED = "run-vanished"
    RUN_LINGERING = "run-lingering"
    STUCK_STOPPING = "vm-stuck-stopping"
    QUOTA = "quota-exhausted"
    CONTENTION = "gpu-contention"
    LEAK = "gpu-leak"
    DOUBLE_BOUND = "gpu-double-bound"
    STATE_UNSAVED = "state-unsaved"
    WATCHDOG_GAP = "watchdog-gap"
    RELOAD_REFUSED = "reload-refused"
    DIGEST = "digest"
    OWNER_UNREACHABLE = "owner-unreachable"
    RESOLVED = "resolved"


class Condition(StrEnum):
    """Something that can be true of a subject. One condition can send several kinds, as idleness does."""

    IDLE = "idle"
    CRASH_LOOP = "crash-loop"
    PARTIAL_IDLE = "partial-idle"
    LOW_USE = "low-use"
    UNUSED_RUNS = "unused-runs"
    HANG = "hang"
    FAULT = "fault"
    UNOBSERVABLE = "unobservable"
    BLIND_SPOT = "blind-spot"
    UNREADABLE_JOBS = "unreadable-jobs"
    RUN_UNREADABLE = "run-unreadable"
    LINGERING = "lingering"
    STUCK_STOPPING = "stuck-stopping"
    QUOTA_FULL = "quota-full"
    LEAK = "leak"
    CONTENTION = "contention"
    NODE_DEFECT = "node-defect"
    STATE_UNSAVED = "state-unsaved"
    # From here on they happen once. They have no timer and no resolution.
    RUN_ENDED = "run-ended"
    OWNER_UNREACHABLE = "owner-unreachable"
    STATE_SET_ASIDE = "state-set-aside"
    WATCHDOG_GAP = "watchdog-gap"
    RELOAD_REFUSED = "reload-refused"
    DIGEST = "digest"


ONE_OFF = frozenset(list(Condition)[list(Condition).index(Condition.RUN_ENDED) :])
# In these, GPUs may have been working all along, so their time is never called waste.
NOT_WASTE = frozenset((Condition.UNOBSERVABLE, Condition.FAULT))


class Tier(StrEnum):
    """How far an episode has got: its quiet alert, its first loud one, or a loud reminder."""

    QUIET = "quiet"
    LOUD = "loud"
    REMINDER = "reminder"


class Outcome(StrEnum):
    """How an episode ended."""

    WORKING = "working"
    SPINNING = "spinning"
    """It no longer reads idle, but looks hung."""
    IDLE = "idle"
    """It no longer looks hung, but reads idle."""
    CLEARED = "cleared"
    """The condition was seen not to hold any more, and there is no more to say."""
    BOOTED = "booted"
    RESTARTED = "restarted"
    STABLE = "stable"
    """A run of a crash loop has stayed up."""
    CARDS_CHANGED = "cards-changed"
    REASSIGNED = "reassigned"
    """Its cards now count under another workload."""
    RELEASED = "released"
    """On a shared host, nobody holds the idle cards any more."""
    LAPSED = "lapsed"
    """A family has had no further unused run for hours."""
    ENDED = "ended"
    OUT_OF_USE = "out-of-use"
    """A node has left its pool, or a gateway has nothing behind it, so it cannot be seen to recover."""
    REMOVED = "removed"
    """The workload or source itself has left the config, or a rule now ignores it."""
    TURNED_OFF = "turned-off"
    """The config no longer asks for this check, or for its source."""
