"""The counters, and the dashboard and alert rules that are shipped for them."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import QUICK
from tests.support.prometheus import Prometheus
from tests.support.servers import free_ports, program
from tests.support.waiting import until
from watchdog.daemon.watch import Changes
from watchdog.demo.world import COMMAND
from watchdog.model import Kind

ROOT = Path(__file__).parents[2]
RULES = ROOT / "monitoring/prometheus-rules.yml"
DASHBOARD = json.loads((ROOT / "monitoring/grafana-dashboard.json").read_text())


@pytest.fixture
def start(world, daemons):
    """Starts a daemon that watches pods of ada's, and returns its address."""

    def start(*pods, **keys):
        for name, *utilisation in pods:
            runtime = {"gpus": [{"util": each} for each in utilisation]}
            world.runpod.add_pod(name, None, runtime=runtime, gpus=len(utilisation), cost=3600)
        [port] = free_ports(1)
        keys |= {"rule": [{"match": {}, "owner": "ada"}], "runpod": [world.runpod_table()]}
        world.configure(**QUICK, listen=f"127.0.0.1:{port}", **keys)
        daemons.start()
        return f"http://127.0.0.1:{port}"

    return start


def counters(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    return {
        (each.name.removeprefix("gpu_watchdog_"), *each.labels.values()): each.value
        for family in families
        if family.type == "counter" and family.name.startswith("gpu_watchdog_")
        for each in family.samples
    }


def test_every_counter_starts_at_0_and_every_metric_is_documented(start):
    found = counters(url := start())
    assert set(found.values()) == {0}
    assert {("alerts_total", kind) for kind in Kind} | {("wasted_usd_total", "runpod", "")} <= found.keys()
    names = re.findall(r"^# TYPE gpu_watchdog_(\w+)", httpx.get(f"{url}/metrics").text, re.MULTILINE)
    assert [name for name in names if f"`{name}`" not in (ROOT / "docs/monitoring.md").read_text()] == []


def test_the_counters_outlast_their_workloads_and_agree_with_the_history(world, daemons, start):
    url = start(("half", 0, 90))
    daemons.until(lambda: counters(url).get(("held_gpu_seconds_total", "runpod", "ada"), 0) > 2)
    world.runpod.pods.clear()
    daemons.until(lambda: daemons.events("gone"))
    found = counters(url)
    daemons.stop()
    held, idle, spent, wasted = (
        found[f"{name}_total", "runpod", "ada"]
        for name in ("held_gpu_seconds", "idle_gpu_seconds", "spent_usd", "wasted_usd")
    )
    with closing(sqlite3.connect(world.state_dir / "state.db")) as database:
        [recorded] = database.execute("SELECT sum(held), sum(idle), sum(wasted_usd) FROM totals")
    assert (held, idle, wasted) == pytest.approx(recorded)
    assert (held / idle, spent / wasted, held / spent) == pytest.approx((2, 2, 2))


def test_real_prometheus_answers_every_query_of_the_dashboard_and_the_rules(world, daemons, start, tmp_path):
    url = start(("fine", 90), policy={"advisory_after": "500ms"})
    variables = {"$lane": ".*", "$owner": ".*", "$__range": "1h", "$__rate_interval": "1m"}
    with Prometheus(tmp_path / "prometheus", SimpleNamespace(url=url), job="gpu-watchdog") as server:

        def ask(query):
            query = re.sub(r"\$\w+", lambda found: variables[found[0]], query)
            answer = httpx.get(f"{server.url}/api/v1/query", params={"query": query}).json()
            assert answer["status"] == "success", answer
            return answer["data"]["result"]

        daemons.until(lambda: ask("gpu_watchdog_healthy == 1"))
        world.runpod.add_pod("idle", None, runtime={"gpus": [{"util": 0}]})
        daemons.until(lambda: ask('increase(gpu_watchdog_alerts_total{kind="gpu-idle-advisory"}[1h]) >= 1'))
        queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
        assert [query for query in queries if not ask(query)] == []
        for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]:
            assert (
                ask(rule["expr"]) == [] or rule["alert"] == "GpuWatchdogSweepsSlow"
            )  # A busy machine's can be.
            assert all(map(ask, re.findall(r"\b(?:gpu_watchdog_|process_|up\b)\w*(?:{.*?})?", rule["expr"])))


# For each rule: a sample a minute of what it reads, as promtool writes them; and the minute by which it fires.
TROUBLES = {
    "Down": ({"up": "1x9 0x99"}, 16),
    "Unhealthy": ({"gpu_watchdog_healthy": "1x9 0x99"}, 16),
    "Restarting": ({"process_start_time_seconds": "1x7 2x7 3x7 4x99"}, 25),
    "LaneBlind": ({"gpu_watchdog_lane_up": "0x5 1x3 0x99"}, 41),
    "MostlyBlind": (
        {
            "gpu_watchdog_held_gpu_seconds_total": "0+480x99",
            "gpu_watchdog_unobserved_gpu_seconds_total": "0+300x99",
        },
        62,
    ),
    "AlertsUndelivered": ({"gpu_watchdog_outbox_messages": "3x5 0x3 1x99"}, 41),
    "SweepsSlow": (
        {"gpu_watchdog_sweep_duration_seconds": "2x9 70x99", "gpu_watchdog_sweep_interval_seconds": "60x199"},
        41,
    ),
    "LogDropped": ({"gpu_watchdog_log_lines_dropped_total": "0x9 7x99"}, 11),
}


def test_promtool_finds_that_each_rule_fires_for_its_trouble_alone_and_not_early(tmp_path):
    def firing(minute, *names):
        samples = [{"labels": f'{{alertname="GpuWatchdog{name}"}}', "value": 1} for name in names]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}

    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f'{metric}{{job="gpu-watchdog", instance="a"}}', "values": values}
                for metric, values in ({"up": "1x199"} | series).items()
            ],
            "promql_expr_test": [firing(minute - 3), firing(minute, name)],
        }
        for name, (series, minute) in TROUBLES.items()
    ]
    tests.append({"interval": "1m", "promql_expr_test": [firing(6, "Down")]})
    (file := tmp_path / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    for arguments in (("check", "rules", RULES), ("test", "rules", file)):
        promtool = program("promtool", "apt-get install prometheus")
        done = subprocess.run([promtool, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"alert: GpuWatchdog(\w+)", RULES.read_text()) == list(TROUBLES)


@pytest.mark.parametrize("form", ["journal", "console"])
def test_a_log_for_people_has_a_sweep_only_when_something_changed(world, daemons, form):
    machine = world.network.add("lab", 90).machine
    world.configure(**QUICK, host=[{"name": "lab", "usd_per_hour": 1}], policy={"advisory_after": "2s"})
    with (log := world.folder / "people.log").open("w") as stream:
        command = [*COMMAND, "run", "--log-format", form]
        daemons.process = subprocess.Popen(command, env=world.environment, stderr=stream)
    until(lambda: "busy=1" in log.read_text())
    machine.set(0)
    until(lambda: "gpu-idle-advisory" in log.read_text())
    assert re.findall(r"sweep .* (busy|idle)=1", log.read_text()) == ["busy", "idle"]


def test_what_has_not_changed_is_said_again_after_a_while():
    changes = Changes(900)
    values = [(0, "a"), (60, "a"), (120, "b"), (1019, "b"), (1020, "b"), (1080, "b")]
    assert [at for at, value in values if changes.is_due(value, at)] == [0, 120, 1020]
