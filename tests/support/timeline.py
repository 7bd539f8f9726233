"""Plays a workload's life through the engine, one sample a minute."""

from dataclasses import replace

from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.engine.forecast import Case, forecast
from watchdog.engine.records import Judged, Records, SavedWorkload
from watchdog.model import Alert, Condition, Evidence, Gpu, Listing, Moment, Sample, Source, Workload
from watchdog.policy.thresholds import Layer, Rulebook
from watchdog.store import sample_codec
from watchdog.wording.alerts import word
from watchdog.wording.message import plain_text

SOURCE = Source("test", "fleet", "Test")
START = 1_800_000_000
MINUTE, HOUR = 60, 3600


def gpus(count, **more):
    usual = {"gpu_count": count, "gpu_type": "H100", "usd_per_hour": 10.0 * (count or 1), "started": START}
    return Workload("w:1", "w", "test", "train-7", **usual | more)


def card(index=0, util=0, **more):
    return Gpu(f"GPU-{index}", index, util, **{"mem_mib": 40_000} | more)


def seen(sample, minutes):
    """`sample` makes a Sample from the workload's count of GPUs."""
    return [sample] * minutes


def each(*utilisation, minutes=1, phase=None, **more):
    cards = tuple(card(index, util, **more) for index, util in enumerate(utilisation))
    return seen(lambda _: Sample(cards, logged_phase=phase), minutes)


def at(util, minutes=1, phase=None, **more):
    return seen(lambda n: Sample(tuple(card(i, util, **more) for i in range(n)), logged_phase=phase), minutes)


def idle(minutes=1, phase=None, **more):
    return at(0, minutes, phase, **more)


def busy(minutes=1, phase=None, **more):
    return at(100, minutes, phase, **more)


def powered(*cards, minutes=1, limit=700):
    """Each card is its utilisation, its memory traffic and its watts."""
    gpus = tuple(
        card(n, util, mem_util=traffic, power_w=watts, power_limit_w=limit)
        for n, (util, traffic, watts) in enumerate(cards)
    )
    return seen(lambda _: Sample(gpus), minutes)


def idle_with(minutes, phase=None, **evidence):
    return seen(lambda n: replace(idle(1, phase)[0](n), evidence=Evidence(**evidence)), minutes)


def failing(minutes=1, problem="SSH failed", **more):
    return seen(lambda _: Sample(problem=problem, **more), minutes)


def down(minutes):
    """The daemon is not running."""
    return [None] * minutes


class Life:
    def __init__(self, workload, records=None, one_look=False, **thresholds):
        self.workload = workload
        self.minute = 0
        self.skew = 0
        self.silences = []
        self.clock = "first boot"
        self.alerts = []
        self.sample = None
        self.engine = Engine(records, one_look=one_look)
        self.configure(**thresholds).list(workload)

    @property
    def now(self):
        return Moment(START + self.minute * MINUTE + self.skew, self.minute * MINUTE, self.clock)

    @property
    def tracked(self):
        return self.engine.workloads[self.workload.id]

    @property
    def state(self):
        return self.tracked.state

    @property
    def episode(self):
        return self.state.timers.get(Condition.IDLE)

    @property
    def told(self):
        return [(minute, str(alert.kind)) for minute, alert in self.alerts]

    @property
    def texts(self):
        return [plain_text(word(alert)) for _, alert in self.alerts]

    def take(self, event):
        for output in self.engine.handle(event, self.now):
            if isinstance(output, Alert):
                self.alerts.append((self.minute, output))
            elif isinstance(output, Judged):
                self.sample = output.sample
        return self

    def configure(self, **thresholds):
        self.settings = events.Configured(Rulebook([Layer("test", thresholds)]), [SOURCE])
        return self.take(self.settings)

    def list(self, *workloads, **more):
        return self.take(events.Listed(SOURCE.key, Listing(workloads, **more)))

    def play(self, *stretches):
        self.take(events.Silenced({self.workload.lineage: self.silences}))
        for make in (make for stretch in stretches for make in stretch):
            if make:
                self.take(events.Sampled({self.workload.id: make(self.workload.gpu_count or 1)}))
            self.minute += 1
        return self

    def end(self):
        """It stops answering, and two listings lack it."""
        return self.list().take(events.Sampled({self.workload.id: Sample(problem="gone")})).list()

    def restart(self, after=0):
        """It ends and starts again: at once, or `after` so many minutes."""
        if after:
            self.end().minute += after
        return self.change(id=f"{self.workload.id}+", started=self.now.epoch)

    def change(self, **fields):
        self.workload = replace(self.workload, **fields)
        return self.list(self.workload)

    def resume(self, state):
        """A new engine takes over, with this state."""
        self.engine = Engine(Records([SavedWorkload(SOURCE.key, self.workload, state)]))
        return self.take(self.settings)

    def forecast(self):
        """What `explain` would say, from the latest sample as it is stored."""
        stored = self.sample and sample_codec.encode(self.sample, self.state.phase.name, self.now)
        sample = stored and sample_codec.decode(0, stored)[0]
        return forecast(Case(self.workload, self.state, self.tracked.thresholds, sample, self.silences))


def run(workload, *stretches, **thresholds):
    return Life(workload, **thresholds).play(*stretches).told
