"""Reads dcgm-exporter's metrics from Prometheus, with seven queries whatever the size of the fleet."""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import anyio

from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.model import Barrier, Gpu, Sample, Workload
from watchdog.probe import reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.nvidia_smi import Table
from watchdog.probe.reading import Reading
from watchdog.text import clean
from watchdog.transport.allowed import Allowed
from watchdog.transport.http import Reader, Response

BARRIER = Barrier("gateway", "Prometheus")
# Prometheus goes on serving a dead series for five minutes. Scrapes are at most a minute apart.
FRESH_SECONDS = 120


def _spellings(*labels: str) -> tuple[str, ...]:
    """Returns the names that one of the exporter's labels can have, the most certain first.

    A scrape renames each label that clashes with one of its own. Later servers in a chain leave that name alone.
    """
    return tuple(prefix + label for prefix in ("exported_", "") for label in labels)


# `uuid`, `pod_name` and `pod_namespace` are those of dcgm-exporter 1.x.
_UUID, _POD, _NAMESPACE = (
    _spellings("UUID", "uuid"),
    _spellings("pod_name", "pod"),
    _spellings("pod_namespace", "namespace"),
)
_INDEX, _MODEL = _spellings("gpu"), _spellings("modelName")
_HOST_LABELS = _spellings("Hostname", "hostname", "node", "instance")
_CARD = ",".join((*_UUID, "GPU_I_ID"))
_ALL = ",".join((_CARD, *_INDEX, *_MODEL, *_HOST_LABELS, *_POD, *_NAMESPACE))
# Each field's metric, and the most that it can be. DCGM's "no value" is a very large number.
_FIGURES = {
    "mem_mib": ("FB_USED", 1e7),
    "mem_util": ("MEM_COPY_UTIL", 100),
    "power_w": ("POWER_USAGE", 1e4),
    "power_limit_w": ("POWER_MGMT_LIMIT", 1e4),
}
Labels = dict[str, str]
T = TypeVar("T")


class _Card(NamedTuple):
    """What one series of utilisation says of a card or a MIG slice."""

    key: str
    number: int
    model: str
    mig: bool
    hosts: tuple[str, ...]
    pod: str
    util: float | None


@dataclass
class Scrape:
    """The GPU metrics from one round of Prometheus queries, indexed by host and by pod."""

    hosts: dict[str, dict[str, Gpu]] = field(default_factory=lambda: defaultdict(dict))
    pods: dict[str, dict[str, Gpu]] = field(default_factory=lambda: defaultdict(dict))
    shared: set[str] = field(default_factory=set)
    """The cards that more than one pod is on."""
    problem: str | None = None
    partial: bool = False
    """A store behind the server did not answer."""

    def sample(self, workload: Workload, interval: float) -> Sample:
        sample = self._sample(workload, interval)
        # With no count to hold it to, a machine's missing cards would go unnoticed.
        doubt = (
            "Prometheus gave only a partial answer." if self.partial and workload.gpu_count is None else None
        )
        return replace(sample, patchy=True, problem=sample.problem or doubt)

    def _sample(self, workload: Workload, interval: float) -> Sample:
        if self.problem:
            return Sample(problem=self.problem, barrier=BARRIER, interval=interval)
        if not workload.access.pod:
            return sample_of(
                [
                    (share, self._host(share.endpoint.name, share.endpoint.host))
                    for share in workload.access.shares
                ],
                None,
                interval,
            )
        cards = self.pods.get(workload.access.pod, {})
        if not self.shared.isdisjoint(cards):
            return Sample(
                problem="it shares a card with another pod.", barrier=Barrier("shared"), interval=interval
            )
        missing = "Prometheus has no fresh series for it. Run dcgm-exporter with --kubernetes on its node."
        return Sample(_in_order(cards), None if cards else missing, interval=interval)

    def _host(self, *names: str | None) -> Reading:
        cards = next(
            (self.hosts[key] for name in names if name for key in _lookup_keys(name) if key in self.hosts), {}
        )
        if not cards:
            return reading.failed(f"Prometheus has no fresh series whose Hostname or instance is {names[0]}.")
        whole = [gpu.index for gpu in cards.values() if not gpu.mig]
        if len(set(whole)) < len(whole):
            return reading.failed(
                f"two machines are called {names[0]} in Prometheus. Set prometheus_selector."
            )
        return Reading(Table(_in_order(cards)))


def _in_order(cards: dict[str, Gpu]) -> tuple[Gpu, ...]:
    return tuple(sorted(cards.values(), key=lambda gpu: (gpu.index, gpu.uuid)))


def _host_and_short(name: str) -> tuple[str, str]:
    """Returns a name without its port, and its short form without the domain. An address stays whole."""
    host = name.lower().rpartition(":")[0] if name.count(":") == 1 else name.lower()
    return host, host if host.rpartition(".")[2].isdecimal() else host.partition(".")[0]


def _index_keys(name: str) -> tuple[str, ...]:
    """Returns the keys under which a host's series are indexed."""
    host, short = _host_and_short(name)
    return (host,) if host == short else (host, f"{short}.*")


def _lookup_keys(name: str) -> tuple[str, ...]:
    """Returns the keys to look a host up by. A short name matches a full one; two domains never match."""
    host, short = _host_and_short(name)
    return host, f"{short}.*" if host == short else short


class Prometheus:
    """A client that reads dcgm-exporter's GPU metrics from one Prometheus server."""

    ALLOWED = Allowed(("/api/v1/query",))

    def __init__(self, reader: Reader, selector: str) -> None:
        self._reader = reader
        self._selector = selector

    async def scrape(self, interval: float) -> Scrape:
        """Queries the metrics of all GPUs. A failure is returned as the scrape's `problem`, and not raised."""

        def select(metric: str, only: str = "") -> str:
            return f"DCGM_FI_{metric}{{{','.join(filter(None, (self._selector, only)))}}}"

        def peak(series: str) -> str:
            """Returns a query for each live series' maximum since the last sweep, so no work is missed."""
            value = f"max_over_time({series}[{max(1, round(interval))}s]) or {series}"
            return f"max by ({_ALL}) (({value}) and (time() - timestamp({series}) < {FRESH_SECONDS}))"

        def latest(series: str) -> str:
            """Returns a query for each series' last value, which costs half as much but keeps dead series."""
            return f"max by ({_CARD}) (last_over_time({series}[{max(1, FRESH_SECONDS)}s]))"

        def video(engine: str) -> str:
            """Returns a query for an engine's peak. The added label keeps `or` from dropping one of two engines."""
            series = select(f"DEV_{engine}_UTIL")
            most = f"max_over_time({series}[{max(1, round(interval))}s]) <= 100 or {series} <= 100"
            return f'label_replace({most}, "video_engine", "{engine}", "", "")'

        async def ask(query: str, keep: Callable[[Labels, float], T]) -> tuple[list[T], bool]:
            response = await self._reader.get("/api/v1/query", {"query": query})
            return await anyio.to_thread.run_sync(partial(_series, response, keep), abandon_on_cancel=True)

        queries = {name: (latest(select(f"DEV_{metric}")), most) for name, (metric, most) in _FIGURES.items()}
        queries["encoders"] = f"max by ({_CARD}) ({video('ENC')} or {video('DEC')})", 100
        try:
            whole, some_whole = await ask(peak(select("DEV_GPU_UTIL")), _whole_card)
            slices, some_slices = await ask(peak(select("PROF_GR_ENGINE_ACTIVE", 'GPU_I_ID!=""')), _slice)
            figures = {}
            for name, (query, most) in queries.items():
                pairs, _ = await ask(query, lambda labels, value: (_key(labels), value))
                figures[name] = {key: value for key, value in pairs if 0 <= value <= most}
            cards, is_partial = whole + slices, some_whole or some_slices
            return await anyio.to_thread.run_sync(
                _assemble, cards, figures, is_partial, abandon_on_cancel=True
            )
        except WatchdogError as error:
            return Scrape(problem=f"Prometheus cannot be read: {error}")


def _series(response: Response, keep: Callable[[Labels, float], T]) -> tuple[list[T], bool]:
    """Returns what `keep` makes of each series in a reply, and whether the reply says that some are missing."""
    kept: list[T] = []

    # Whole, the series of 50,000 cards would take 100 MB, and keep the other threads waiting.
    def take(found: dict[str, Any]) -> dict[str, Any] | None:
        if not isinstance(found.get("metric"), dict):
            return found
        kept.append(keep(found["metric"], float(found["value"][1])))
        return None

    try:
        body: Any = response.json(take) or {}
        if response.status != 200 or body.get("status") != "success":
            said = str(body.get("error", "no result"))[:200]
            raise WatchdogError(f"it answered {response.status} ({said}). Check prometheus_url.")
        if body["data"]["result"] == [None] * len(kept):
            return kept, bool(body.get("warnings") or body.get("isPartial"))
    except (LookupError, TypeError):
        pass
    raise WatchdogError("its reply is not a vector.")


def _label(labels: Labels, spellings: tuple[str, ...]) -> str:
    for name in spellings:
        if value := labels.get(name):
            return str(value)
    return ""


def _key(labels: Labels) -> str:
    uuid = _label(labels, _UUID)[:64]
    return sys.intern(f"{uuid}/{labels['GPU_I_ID']}" if uuid and labels.get("GPU_I_ID") else uuid)


def _card(labels: Labels, util: float | None) -> _Card:
    index, pod = _label(labels, _INDEX), _label(labels, _POD)
    return _Card(
        _key(labels),
        int(index) if index.isdecimal() and len(index) < 5 else -1,
        sys.intern(_label(labels, _MODEL)),
        bool(labels.get("GPU_I_ID")),
        tuple(sys.intern(str(labels[label])) for label in _HOST_LABELS if label in labels),
        pod and f"{_label(labels, _NAMESPACE)}/{pod}",
        util if util is not None and 0 <= util <= 100 else None,
    )


def _whole_card(labels: Labels, util: float) -> _Card:
    # A MIG slice's GPU_UTIL is missing or always 0. Only its engine's activity counts.
    return _card(labels, None if labels.get("GPU_I_ID") else util)


def _slice(labels: Labels, activity: float) -> _Card:
    return _card(labels, activity * 100)


def _assemble(cards: list[_Card], figures: dict[str, dict[str, float]], is_partial: bool) -> Scrape:
    utils: dict[str, float] = {}
    for card in cards:
        if card.util is not None:
            utils[card.key] = max(card.util, utils.get(card.key, 0))
    scrape, holders = Scrape(partial=is_partial), dict[str, str]()
    names = {model: clean(model, 60) or None for model in {card.model for card in cards}}
    for key, index, model, mig, hosts, pod, _ in cards:
        if not key:
            continue
        more: dict[str, Any] = {name: values.get(key) for name, values in figures.items()}
        gpu = Gpu(uuid=key, index=index, util=utils.get(key), name=names[model], mig=mig, **more)
        for host in {spelling for name in hosts for spelling in _index_keys(name)}:
            scrape.hosts[host][key] = gpu
        if pod:
            scrape.pods[pod][key] = gpu
            if holders.setdefault(key, pod) != pod and "dcgm" not in pod + holders[key]:
                scrape.shared.add(key)
    if not scrape.hosts and not scrape.pods:
        raise WatchdogError(
            "it has no fresh DCGM_FI_DEV_GPU_UTIL series. Check that it scrapes dcgm-exporter."
        )
    return scrape
