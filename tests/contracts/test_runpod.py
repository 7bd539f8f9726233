"""The RunPod lane and its stand-ins, against RunPod's OpenAPI file, which is among the published captures."""

import json
import re

import pytest

from tests.support.schemas import assumptions, misreadings, violations
from watchdog.demo import runpod as demo
from watchdog.demo.server import Reply, Request
from watchdog.lanes.runpod import api
from watchdog.lanes.runpod.lane import _BOOTING, _HALTED


@pytest.fixture
def spec(samples):
    file = samples / "runpod/openapi-pods.json"
    if not file.exists():
        pytest.skip(f"RunPod's OpenAPI file is not at {file}")
    return json.loads(file.read_text())


@pytest.fixture
async def account(world, lane, pool, monkeypatch):
    monkeypatch.setattr(pool, "is_connected", lambda endpoint: True)  # So that no address is tried.
    return await lane(runpod=[world.runpod_table()])


def schema(spec, name):
    return {"$ref": f"#/components/schemas/{name}", "components": spec["components"]}


def example(spec, path):
    return spec["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["example"]


def faults(spec, request, reply):
    [operation] = [
        each["get"]
        for path, each in spec["paths"].items()
        if re.fullmatch(path.replace("{id}", "[^/]+"), request.path)
    ]
    known = {each["name"]: each["schema"] for each in operation["parameters"] if each["in"] == "query"}
    for name, text in request.query.items():
        yield from violations(known[name], text if known[name]["type"] == "string" else json.loads(text))
    response = operation["responses"][str(reply.status)]
    if "$ref" in response:
        response = spec["components"]["responses"][response["$ref"].rpartition("/")[2]]
    content = response["content"][reply.headers.get("Content-Type", "application/json")]
    yield from violations(content["schema"] | {"components": spec["components"]}, reply.body)


async def test_every_request_and_reply_is_as_the_spec_has_it(spec, world, account):
    runpod = world.runpod
    runpod.exchanges, runpod.largest_reply = [], 2000
    runpod.add_pod(
        "ssh", world.network.add("ssh", 0).port, tags=[{"id": "t", "key": "owner", "value": "ada"}]
    )
    runpod.add_pod("member", None, cluster={"id": "c", "rank": 0}, runtime={"gpus": [{"util": 3}]})
    runpod.add_pod("cpu", None, gpus=0)
    runpod.add_pod("booting", None, status="STARTING", startedAt=None, runtime=None)
    runpod.add_pod("off", None, status="EXITED", mounts={"persistent": {"size": 50, "path": "/w"}})
    assert len((await account.discover()).workloads) == 3
    runpod.answer(Request("GET", "/v2/pods/gone", {}, runpod.requests[0].headers, b""))
    runpod.key, key = "another", runpod.key
    await account.discover()
    runpod.key, runpod.calls_left = key, 0
    await account.discover()
    assert {reply.status for _, reply in runpod.exchanges} == {200, 401, 404, 413, 429}
    assert any("cursor" in request.query for request, _ in runpod.exchanges)
    assert [fault for exchange in runpod.exchanges for fault in faults(spec, *exchange)] == []


def test_the_demo_answers_as_the_spec_has_it(spec):
    with demo.Runpod() as runpod:
        pod = runpod.add_pod("a", 22)
        for path in ("/v2/pods", f"/v2/pods/{pod['id']}"):
            request = Request("GET", path, {}, {}, b"")
            assert list(faults(spec, request, runpod.answer(request))) == []


@pytest.mark.parametrize(("model", "name"), [(api.Pod, "Pod"), (api._Page, "ListPodsResponse")])
def test_each_field_that_is_read_exists_and_none_is_needed_that_may_be_missing(spec, model, name):
    assert (misreadings(model, schema(spec, name)), assumptions(model, schema(spec, name))) == ([], [])


def test_each_status_is_one_that_we_have_thought_about(spec):
    known = {"RUNNING", "ERROR", *_BOOTING, *_HALTED}
    assert known == set(spec["components"]["schemas"]["PodStatus"]["enum"])


async def test_the_specs_own_examples_are_read(spec, world, account):
    pod = example(spec, "/v2/pods/{id}")
    pod["ssh"]["direct"]["host"] = "127.0.0.1"
    world.runpod.mishaps.extend([Reply(200, example(spec, "/v2/pods")), Reply(200, pod)])
    [found] = (await account.discover()).workloads
    assert (found.name, found.gpu_count, found.usd_per_hour) == (pod["name"], 1, pod["cost"])
    assert found.access.shares[0].endpoint.ssh.port == pod["ssh"]["direct"]["port"]
