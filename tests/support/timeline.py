"""Plays a workload's life through the policy, one sample a minute."""

from dataclasses import replace

from watchdog.model import Evidence, Gpu, Moment, Sample, Workload
from watchdog.notify.markup import as_plain
from watchdog.notify.wording import word
from watchdog.policy.judge import judge
from watchdog.policy.lifetime import begin, depart
from watchdog.policy.limits import Layer, merge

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
    def __init__(self, workload, state=None, **limits):
        self.workload = workload
        self.limits = merge([Layer("test", limits)])
        self.minute = 0
        self.skew = 0
        self.hushes = []
        self.clock = "first boot"
        self.alerts = []
        self.state = state or begin(None, workload, self.now)

    @property
    def now(self):
        return Moment(START + self.minute * MINUTE + self.skew, self.minute * MINUTE, self.clock)

    @property
    def told(self):
        return [(minute, str(alert.kind)) for minute, alert in self.alerts]

    def play(self, *stretches):
        for make in (make for stretch in stretches for make in stretch):
            if make:
                sample = make(self.workload.gpu_count or 1)
                self.state, alerts = judge(
                    self.state, self.workload, sample, self.limits, self.now, hushes=self.hushes
                )
                self.alerts += [(self.minute, alert) for alert in alerts]
            self.minute += 1
        return self

    def restart(self, after=0):
        """It ends and starts again: at once, or `after` so many minutes."""
        past, alerts = depart(self.state, self.workload, None, self.limits, self.now, restarted=not after)
        self.alerts += [(self.minute, alert) for alert in alerts]
        self.minute += after
        self.change(id=f"w:{self.minute}", started=self.now.epoch)
        self.state = begin(past, self.workload, self.now)
        return self

    @property
    def texts(self):
        return [as_plain(word(alert)) for _, alert in self.alerts]

    def change(self, **fields):
        self.workload = replace(self.workload, **fields)
        return self


def run(workload, *stretches, **limits):
    return Life(workload, **limits).play(*stretches).told
