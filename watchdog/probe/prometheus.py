"""Reads dcgm-exporter's metrics from Prometheus, with seven queries whatever the size of the fleet."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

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
Series = list[tuple[dict[str, str], float]]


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

        queries = [peak(select("DEV_GPU_UTIL")), peak(select("PROF_GR_ENGINE_ACTIVE", 'GPU_I_ID!=""'))]
        queries += (latest(select(f"DEV_{metric}")) for metric, _ in _FIGURES.values())
        queries.append(f"max by ({_CARD}) ({video('ENC')} or {video('DEC')})")
        try:
            responses = [await self._reader.get("/api/v1/query", {"query": each}) for each in queries]
            return await anyio.to_thread.run_sync(_assemble, responses, abandon_on_cancel=True)
        except WatchdogError as error:
            return Scrape(problem=f"Prometheus cannot be read: {error}")


def _series(response: Response) -> Series:
    body: Any = response.json() or {}
    if response.status != 200 or body.get("status") != "success":
        raise WatchdogError(
            f"it answered {response.status} ({str(body.get('error', 'no result'))[:200]}). Check prometheus_url."
        )
    try:
        return [(dict(each["metric"]), float(each["value"][1])) for each in body["data"]["result"]]
    except (KeyError, IndexError, TypeError, ValueError):
        raise WatchdogError("its reply is not a vector.") from None


def _label(labels: dict[str, str], spellings: tuple[str, ...]) -> str:
    for name in spellings:
        if value := labels.get(name):
            return str(value)
    return ""


def _key(labels: dict[str, str]) -> str:
    uuid = _label(labels, _UUID)[:64]
    return f"{uuid}/{labels['GPU_I_ID']}" if uuid and labels.get("GPU_I_ID") else uuid


def _assemble(responses: list[Response]) -> Scrape:
    whole, slices = _series(responses[0]), _series(responses[1])
    limits = {name: most for name, (_, most) in _FIGURES.items()} | {"encoders": 100}
    figures = [
        (name, {_key(labels): value for labels, value in _series(response) if 0 <= value <= most})
        for (name, most), response in zip(limits.items(), responses[2:], strict=True)
    ]
    # A MIG slice's GPU_UTIL is missing or always 0. Only its engine's activity counts.
    readings = [(labels, None if labels.get("GPU_I_ID") else value) for labels, value in whole]
    readings += ((labels, value * 100) for labels, value in slices)
    utils: dict[str, float] = {}
    for labels, value in readings:
        if value is not None and 0 <= value <= 100:
            utils[_key(labels)] = max(value, utils.get(_key(labels), 0))
    scrape, holders, names = Scrape(), dict[str, str](), dict[str, str | None]()
    scrape.partial = any(
        re.search(rb'"warnings":\s*\[\s*"|"isPartial":\s*true', each.body) for each in responses[:2]
    )
    for labels, _ in readings:
        if not (key := _key(labels)):
            continue
        model, index = _label(labels, _MODEL), _label(labels, _INDEX)
        gpu = Gpu(
            uuid=key,
            index=int(index) if index.isdecimal() and len(index) < 5 else -1,
            util=utils.get(key),
            name=names[model] if model in names else names.setdefault(model, clean(model, 60) or None),
            mig=bool(labels.get("GPU_I_ID")),
            **{name: values.get(key) for name, values in figures},  # type: ignore[arg-type]
        )
        for host in {
            spelling
            for label in _HOST_LABELS
            if label in labels
            for spelling in _index_keys(str(labels[label]))
        }:
            scrape.hosts[host][key] = gpu
        if pod_name := _label(labels, _POD):
            pod = f"{_label(labels, _NAMESPACE)}/{pod_name}"
            scrape.pods[pod][key] = gpu
            if holders.setdefault(key, pod) != pod and "dcgm" not in pod + holders[key]:
                scrape.shared.add(key)
    if not scrape.hosts and not scrape.pods:
        raise WatchdogError(
            "it has no fresh DCGM_FI_DEV_GPU_UTIL series. Check that it scrapes dcgm-exporter."
        )
    return scrape
