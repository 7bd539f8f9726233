import json
from contextlib import aclosing

import pytest

from tests.support.prometheus import Exporter, Prometheus
from tests.support.standins.server import StandIn
from tests.support.timeline import Life, card, gpus
from watchdog.demo.machine import slurm_job
from watchdog.demo.server import Reply
from watchdog.model import Access, Endpoint, Share, Workload
from watchdog.probe import prometheus as source
from watchdog.transport.http import BearerToken, Reader

OLD = {
    "UUID": None,
    "uuid": "GPU-old",
    "Hostname": None,
    "hostname": "Old.example.org",
    "pod_name": "p",
    "pod_namespace": "n",
}


async def test_hosts_and_slurm_jobs_and_each_way_that_a_series_can_mislead(world, daemons, monkeypatch):
    cards = {
        ("node", 0): {"util": 0},
        ("node", 1): {"util": 95},
        ("old", 0): OLD | {"util": 0},
        ("blank", 0): {"util": 4294967295},
        ("nan", 0): {"util": "NaN"},
        ("mig-zero", 0): {"util": 0, "GPU_I_ID": 1},
        ("mig", 0): {"util": 0, "GPU_I_ID": 1, "engine": 0.8},
        ("encoding", 0): {"util": 2, "encoder": 70},
        ("decoding", 0): {"util": 0, "mib": 900, "decoder": 85},
        ("blank-encoder", 0): {"util": 0, "encoder": 2147483634, "decoder": 85},
        ("blank-decoder", 0): {"util": 0, "decoder": 2147483634},
    }
    world.network.add("login").machine.run_jobs(
        *(slurm_job(n, f"job-{n}", "node", f"gpu:1(IDX:{n})") for n in (0, 1))
    )
    with Exporter() as exporter, Prometheus(world.folder / "p", exporter) as prometheus:
        exporter.cards = cards
        prometheus.until_scraped()
        hosts = [
            {"name": name, "sample_via": "prometheus"}
            for name in (
                "old",
                "blank",
                "nan",
                "mig-zero",
                "mig",
                "encoding",
                "absent",
                "decoding",
                "blank-encoder",
                "blank-decoder",
            )
        ]
        world.configure(
            prometheus_url=prometheus.url,
            host=hosts,
            slurm=[{"name": "c", "login": "login", "users": ["*"], "sample_via": "prometheus"}],
        )
        states = {
            row["name"]: row["state"]
            for row in json.loads(daemons.command("scan", "--json").stdout)["workloads"]
        }
        assert states == {
            "job-0": "idle",
            "job-1": "busy",
            "old": "idle",
            "mig": "busy",
            "encoding": "busy",
            "decoding": "busy",
            "blank-encoder": "busy",
            "blank-decoder": "idle",
        } | dict.fromkeys(("blank", "nan", "mig-zero", "absent"), "unknown")
        reader, pod = (
            Reader(prometheus.url, BearerToken(None), source.Prometheus.ALLOWED),
            Workload("", "", "", "", access=Access(pod="n/p")),
        )
        assert [
            gpu.util
            for gpu in (await source.Prometheus(reader, 'job="dcgm"').scrape(60)).sample(pod, 60).gpus
        ] == [0]
        monkeypatch.setattr(source, "FRESH_SECONDS", 0)
        assert "no fresh" in (await source.Prometheus(reader, "").scrape(60)).sample(pod, 60).problem
        await reader.aclose()


def test_the_number_of_queries_is_fixed_and_they_carry_the_credentials(world, daemons):
    with StandIn() as server:
        server.outage = Reply(200, {"status": "success", "data": {"result": []}})
        (world.folder / "token").write_text("mimir-token\n")
        via = {
            "sample_via": "prometheus",
            "prometheus_url": server.url,
            "prometheus_token_file": "token",
            "prometheus_tenant": "ml",
        }
        world.configure(host=[{"name": f"h{n}", **via} for n in range(50)])
        assert "50 unknown" in daemons.command("scan").stdout
    assert [(r.method, r.headers["Authorization"], r.headers["X-Scope-OrgID"]) for r in server.requests] == [
        ("GET", "Bearer mimir-token", "ml")
    ] * 7


def test_a_missing_series_is_no_fault_and_another_domain_is_another_machine():
    scrape = source.Scrape()
    scrape.pods["n/p"] = {"GPU-0": card(0, 90), "GPU-1": card(1, 90)}
    life = Life(gpus(2, access=Access(pod="n/p")))
    life.play([lambda _: scrape.sample(life.workload, 60)])
    del scrape.pods["n/p"]["GPU-1"]
    assert life.play([lambda _: scrape.sample(life.workload, 60)] * 9).told == []
    assert [
        bool({*source._lookup_keys(name)} & {*source._index_keys("gpu1.a.org:9400")})
        for name in ("gpu1", "gpu1.a.org", "gpu1.b.org")
    ] == [True, True, False]


@pytest.mark.parametrize(
    "scrape_labels",
    [
        "{namespace: monitoring}",
        "{pod: dcgm-1}",
        "{pod: dcgm-1, pod_namespace: x, Hostname: relay, gpu: a100, UUID: u}",
    ],
)
async def test_labels_that_a_scrape_renames_one_at_a_time(tmp_path, scrape_labels):
    space = "pod_namespace" if "pod_namespace" in scrape_labels else "namespace"
    with Exporter() as exporter, Prometheus(tmp_path / "p", exporter, labels=scrape_labels) as prometheus:
        exporter.cards = {
            ("node", 0): {"util": 10, space: "ml", "pod": "train"},
            ("node", 1): {"util": 20, space: "ci", "pod": "train"},
            # As a second server passes it on.
            ("node", 2): {
                "util": 30,
                f"exported_{space}": "ml",
                "exported_pod": "far",
                space: "m",
                "pod": "dcgm-2",
            },
            ("node", 3): {"util": 40},
        }
        prometheus.until_scraped()
        async with aclosing(Reader(prometheus.url, BearerToken(None), source.Prometheus.ALLOWED)) as reader:
            scrape = await source.Prometheus(reader, "").scrape(60)
    ways = [Access(pod=pod) for pod in ("ml/train", "ci/train", "ml/far")] + [
        Access((Share(Endpoint("node", "node"), (3,)),))
    ]
    samples = (scrape.sample(Workload("", "", "", "", access=access), 60) for access in ways)
    assert [[gpu.util for gpu in sample.gpus] for sample in samples] == [[10], [20], [30], [40]]
