"""A random fleet that knows its own truth, and shows the watchdog only what real sources would."""

import random
from dataclasses import dataclass, field

from watchdog.model import EVERYTHING, Access, Barrier, Gpu, Listing, Sample, Source, Workload

MINUTE, HOUR, DAY = 60, 3600, 86400
# Utilisation, memory traffic and watts.
CARDS = {"work": (95, 40, 600), "idle": (0, 0, 70), "hang": (100, 0, 120), "low": (12, 5, 150)}
ACTIVITIES = {"work": 8, "idle": 5, "partial": 2, "hang": 1, "low": 1}
SIGHTS = {
    "clear": 22,
    "lossy": 3,
    "dark": 2,
    "unsampled": 1,
    "mostly blind": 1,
    "flapping": 1,
    "flapping card": 1,
}
LISTINGS = {"good": 12, "failing": 2, "partial": 2, "empty": 3, "row missing": 2, "flapping": 1}


def pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def length(rng):
    return rng.choice((3, 8, 25, 45, 80, 150, 400)) * MINUTE


@dataclass
class Stretch:
    """How something behaves for a time. In each `period`, a cause that flaps is there for `down`."""

    kind: str
    start: float
    end: float
    down: float = 1
    period: float = 1

    def is_down(self, now):
        return (now - self.start) % self.period < self.down


@dataclass(eq=False)
class Run:
    """One run of a machine or job."""

    site: "Site"
    number: int
    name: str
    gpus: int
    start: float
    started: float | None
    restarts: int = 0
    end: float | None = None
    activity: Stretch = field(default_factory=lambda: Stretch("", 0, 0))
    sight: Stretch = field(default_factory=lambda: Stretch("", 0, 0))
    listed: dict = field(default_factory=dict)

    def workload(self):
        site = self.site
        if site.name not in self.listed:
            lineage = f"{site.source.key if site.lane == 'cluster' else site.lane}:{self.number}"
            self.listed[site.name] = Workload(
                f"{lineage}:{self.restarts}",
                lineage,
                site.lane,
                self.name,
                provider_id=f"{self.number}:{self.restarts}",
                gpu_count=self.gpus,
                usd_per_hour=3.0 * self.gpus,
                started=self.started,
                scope=f"zone-{self.number % 2}",
                access=Access(),
            )
        return self.listed[site.name]

    def has_fault(self, now):
        return self.sight.kind == "flapping card" and self.sight.is_down(now)

    def sample(self, now, step):
        """Returns what a probe gets, or `None` if no probe is ever made."""
        sight = self.sight.kind
        if self.site.gateway.kind == "down":
            return Sample(
                problem="the bastion is down.", barrier=Barrier("gateway", "bastion"), interval=step
            )
        if sight == "unsampled":
            return None
        lost = sight == "lossy" and random.Random(f"{self.number} {now}").random() < 0.2
        if lost or (sight in ("dark", "mostly blind", "flapping") and self.sight.is_down(now)):
            return Sample(problem="SSH timed out.", interval=step)
        return Sample(tuple(self._card(index, now) for index in range(self.gpus)), interval=step)

    def _card(self, index, now):
        kind = self.activity.kind
        util, traffic, watts = CARDS[("idle" if index else "work") if kind == "partial" else kind]
        fault = "requires reset" if index == self.gpus - 1 and self.has_fault(now) else None
        uuid = f"{self.number}-{index}"
        return Gpu(uuid, index, util, None, None, 40_000, traffic, watts, 700, fault=fault)


class Site:
    """One source, with a few places in which runs follow one another."""

    def __init__(self, fleet, lane, places):
        self.fleet, self.lane, self.name = fleet, lane, lane
        self.runs = dict.fromkeys(range(places))
        self.next_change = dict.fromkeys(range(places), 0.0)
        self.crashes_left = dict.fromkeys(range(places), 0)
        self.listing = self.gateway = Stretch("good", 0, 0)

    @property
    def source(self):
        return Source(self.lane, self.name, from_config=self.lane == "host")

    @property
    def running(self):
        return [run for run in self.runs.values() if run]

    def advance(self, now, epoch):
        rng = self.fleet.rng
        if self.lane == "host" and now >= self.gateway.end:
            down = self.gateway.kind != "down" and rng.random() < 0.3
            self.gateway = Stretch("down" if down else "good", now, now + length(rng) * (1 if down else 4))
        if self.lane != "host" and now >= self.listing.end:
            self.listing = self._next_listing(rng, now)
        for place in self.runs:
            if now >= self.next_change[place]:
                self._turn_over(rng, place, now, epoch)
            if run := self.runs[place]:
                if now >= run.activity.end:
                    run.activity = Stretch(pick(rng, ACTIVITIES), now, now + length(rng))
                if now >= run.sight.end:
                    run.sight = self._next_sight(rng, now)

    def list(self, now):
        kind, workloads = self.listing.kind, tuple(run.workload() for run in self.running)
        if kind in ("failing", "flapping") and self.listing.is_down(now):
            return Listing(errors={EVERYTHING: "HTTP 503."})
        if kind == "partial":
            return Listing(
                tuple(each for each in workloads if each.scope != "zone-0"), {"zone-0": "HTTP 503."}
            )
        return Listing({"empty": (), "row missing": workloads[1:]}.get(kind, workloads))

    def _next_listing(self, rng, now):
        step = self.fleet.step
        kind = pick(rng, LISTINGS) if self.listing.kind == "good" else "good"
        if kind == "flapping":
            down = 10 * MINUTE + 2 * step
            return Stretch(kind, now, now + rng.choice((12 * (down + step), DAY)), down, down + step)
        seconds = {
            "good": 3 * length(rng),
            "empty": rng.choice((step, 9 * MINUTE, 15 * MINUTE, 15 * MINUTE, 25 * MINUTE)),
            "row missing": step,
        }
        return Stretch(kind, now, now + seconds.get(kind, length(rng)))

    def _next_sight(self, rng, now):
        kind, step = pick(rng, SIGHTS), self.fleet.step
        if kind == "mostly blind":
            return Stretch(
                kind,
                now,
                now + 7 * HOUR,
                (18 if step == MINUTE else 3) * step,
                (20 if step == MINUTE else 5) * step,
            )
        if kind.startswith("flapping"):
            down, up = (2 * step, step) if kind == "flapping card" else (20 * MINUTE + 2 * step, 2 * step)
            return Stretch(kind, now, now + rng.choice((12 * (down + up), DAY)), down, down + up)
        return Stretch(kind, now, now + length(rng))

    def _turn_over(self, rng, place, now, epoch):
        """A run restarts, perhaps again and again; or it ends, and later another takes its name."""
        fleet, old = self.fleet, self.runs[place]
        self.next_change[place] = now + 6 * length(rng)
        if old and self.lane == "host":
            return
        if old:
            old.end, self.runs[place] = now, None
            if not self.crashes_left[place] and rng.random() < 0.5:
                self.next_change[place] = now + length(rng) / 2
                return
            self.crashes_left[place] = (self.crashes_left[place] or rng.choice((1, 1, 5, 14))) - 1
            run = Run(self, old.number, old.name, old.gpus, now, epoch, old.restarts + 1)
        else:
            number, started = len(fleet.runs), None if self.lane == "host" else epoch
            run = Run(self, number, f"{self.lane}-{place}", rng.choice((1, 2, 4)), now, started)
        if self.crashes_left[place]:
            self.next_change[place] = now + rng.choice((2, 3, 4)) * max(fleet.step, 3 * MINUTE)
            run.activity = Stretch("idle", now, now + HOUR)
        self.runs[place] = fleet.runs[f"{run.number}:{run.restarts}"] = run


class Fleet:
    """A cloud, a cluster whose name is in its jobs' ids, and a host behind a bastion."""

    def __init__(self, rng, step):
        self.rng, self.step = rng, step
        self.runs = {}
        """Every run that there has been, by its provider's id."""
        self.sites = [Site(self, "cloud", 2), Site(self, "cluster", 2), Site(self, "host", 1)]

    @property
    def running(self):
        return [run for site in self.sites for run in site.running]
