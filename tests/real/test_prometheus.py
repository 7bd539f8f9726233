import json

from tests.support.prometheus import Exporter, Prometheus
from tests.support.standins.server import StandIn
from tests.support.timeline import Life, card, gpus
from watchdog.demo.machine import slurm_job
from watchdog.demo.server import Reply
from watchdog.model import Access, Workload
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
    }
    world.network.add("login").machine.run_jobs(
        *(slurm_job(n, f"job-{n}", "node", f"gpu:1(IDX:{n})") for n in (0, 1))
    )
    with Exporter() as exporter, Prometheus(world.folder / "p", exporter) as prometheus:
        exporter.cards = cards
        prometheus.until_scraped()
        hosts = [
            {"name": name, "sample_via": "prometheus"}
            for name in ("old", "blank", "nan", "mig-zero", "mig", "encoding", "absent")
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
        } | dict.fromkeys(("blank", "nan", "mig-zero", "absent"), "unknown")
        reader, pod = (
            Reader(prometheus.url, BearerToken(None)),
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
