"""Plays a workload's life through the policy, one sample a minute."""

from dataclasses import replace

from watchdog.model import Gpu, Moment, Sample, Workload
from watchdog.policy.judge import State, judge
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


def failing(minutes=1, problem="SSH failed", **more):
    return seen(lambda _: Sample(problem=problem, **more), minutes)


def down(minutes):
    """The daemon is not running."""
    return [None] * minutes


class Life:
    def __init__(self, workload, state=None, **limits):
        self.workload = workload
        self.limits = merge([Layer("test", limits)])
        self.state = state or State()
        self.minute = 0
        self.skew = 0
        self.clock = "first boot"
        self.alerts = []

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
                self.state, alerts = judge(self.state, self.workload, sample, self.limits, self.now)
                self.alerts += [(self.minute, alert) for alert in alerts]
            self.minute += 1
        return self

    def change(self, **fields):
        self.workload = replace(self.workload, **fields)
        return self


def run(workload, *stretches, **limits):
    return Life(workload, **limits).play(*stretches).told
