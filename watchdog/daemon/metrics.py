"""The page that Prometheus scrapes. What is not known has no series; it is never 0."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from watchdog import logs
from watchdog.daemon.counters import Usage
from watchdog.daemon.driver import Driver
from watchdog.daemon.health import Health
from watchdog.daemon.watch import Watch
from watchdog.model import Kind
from watchdog.wording.status import workload_row

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_WORKLOAD = ("id", "lane", "name", "owner")
_PER_WORKLOAD = {
    "idle_seconds": ("idle_seconds", "Observed idle time in the current episode."),
    "wasted_usd": ("wasted_usd", "What the current episode has cost."),
    "usd_per_hour": ("hourly_price_usd", "What the workload costs."),
    "gpu_count": ("gpus", "The GPUs that the workload holds."),
}
_USAGE = {
    "held_gpu_seconds": "GPU time that workloads held while they were watched.",
    "idle_gpu_seconds": "The part of the held time that was idle or hung.",
    "low_use_gpu_seconds": "The unused share of GPUs that barely worked. It is not idle time.",
    "unobserved_gpu_seconds": "The part of the held time that could not be read.",
    "spent_usd": "What the held time cost, where there is a price.",
    "wasted_usd": "What the idle time cost, where there is a price.",
}
Series = Iterable[tuple[Sequence[str], float | None]]


def _gauge(name: str, meaning: str, labels: Sequence[str], series: Series) -> Metric:
    family = GaugeMetricFamily(f"gpu_watchdog_{name}", meaning, labels=labels)
    for values, value in series:
        if value is not None:
            family.add_metric(values, value)
    return family


def _counter(name: str, meaning: str, labels: Sequence[str], series: Series) -> Metric:
    family = CounterMetricFamily(f"gpu_watchdog_{name}", meaning, labels=labels)
    for values, value in series:
        family.add_metric(values, value or 0)
    return family


@dataclass(eq=False)
class Metrics(Collector):
    """Reads the daemon's figures anew for each scrape."""

    driver: Driver
    watch: Watch
    health: Health

    def page(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._workloads()
        yield from self._daemon()
        yield from self._counters()

    def _workloads(self) -> Iterator[Metric]:
        views = map(workload_row, self.driver.engine.workloads.values())
        rows = [([row[label] or "" for label in _WORKLOAD], row) for row in views]
        for field, (name, meaning) in _PER_WORKLOAD.items():
            yield _gauge(f"workload_{name}", meaning, _WORKLOAD, ((key, row[field]) for key, row in rows))
        states = (([*key, row["state"]], 1) for key, row in rows)
        yield _gauge("workload_state", "1 for the state of the latest sample.", (*_WORKLOAD, "state"), states)
        cards = (
            ([*key, str(position)], util and util / 100)
            for key, row in rows
            for position, util in enumerate(row["gpu_util"] or ())
        )
        yield _gauge("workload_gpu_utilization_ratio", "In the latest sample.", (*_WORKLOAD, "gpu"), cards)

    def _daemon(self) -> Iterator[Metric]:
        watch, outbox = self.watch, self.driver.store.outbox
        for name, meaning, value in (
            ("healthy", "1 while /healthz passes.", float(not self.health.problems())),
            ("sweep_duration_seconds", "Of the latest sweep.", watch.sweep_seconds),
            ("sweep_interval_seconds", "The config's sample_every.", watch.interval),
            ("last_sweep_timestamp_seconds", "When the latest sweep ended.", watch.sweep_epoch),
            ("outbox_messages", "Alerts that are not delivered yet.", outbox.undelivered()),
        ):
            yield _gauge(name, meaning, (), [((), value)])
        lanes = (((lane["lane"], lane["name"]), float(lane["ok"])) for lane in watch.sources.values())
        yield _gauge("lane_up", "1 if the latest listing was whole.", ("lane", "name"), lanes)
        yield _gauge("build_info", "The release.", ("version",), [((version("gpu-idle-watchdog"),), 1)])

    def _counters(self) -> Iterator[Metric]:
        """Each series is there at 0 before anything counts, or `increase()` would miss its first step."""
        driver, lanes = self.driver, [lane["lane"] for lane in self.watch.sources.values()]
        usage = {(lane, ""): Usage() for lane in lanes} | driver.counters.usage
        for name, meaning in _USAGE.items():
            series = ((key, getattr(each, name)) for key, each in usage.items())
            yield _counter(name, meaning, ("lane", "owner"), series)
        failures = (([lane], driver.unusable_samples[lane]) for lane in dict.fromkeys(lanes))
        yield _counter(
            "probe_failures", "Samples of running workloads that proved nothing.", ["lane"], failures
        )
        alerts = (([kind.value], driver.store.outbox.raised[kind]) for kind in Kind)
        yield _counter("alerts", "Alerts raised since the daemon started.", ["kind"], alerts)
        yield _counter(
            "log_lines_dropped", "Lines that nothing read in time.", (), [((), logs.dropped_lines())]
        )
