"""Lists that never end, or that are larger than is held."""

import json
import os

import pytest

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES, paging
from watchdog.lanes.kubernetes.api import list_all
from watchdog.lanes.kubernetes.pods import may_have_gpus
from watchdog.transport.http import Response, TooLarge


async def test_the_rows_of_all_pages_come_back_in_order():
    async def page(token):
        return [{"page": token}] * 2, {"": "a", "a": "b", "b": ""}[token]

    assert [row["page"] for row in await paging.all_pages(page, "It")] == ["", "", "a", "a", "b", "b"]


async def test_pages_that_cannot_be_packed_small_are_refused_by_size(monkeypatch):
    async def page(token):
        return [os.urandom(1 << 19)], token + "x"

    monkeypatch.setattr(paging, "_MOST_PACKED", 2 << 20)
    with pytest.raises(WatchdogError, match="It is over 2 MB"):
        await paging.all_pages(page, "It")


class Pages:
    """A Kubernetes API that has so many rows, and whose replies are too large above so many."""

    def __init__(self, total, most_in_a_reply=500):
        self.total, self.most, self.asked = total, most_in_a_reply, 0

    async def get(self, path, params):
        self.asked += 1
        first, size = int(params.get("continue", 0)), int(params["limit"])
        if size > self.most:
            raise TooLarge("too large.")
        end = min(first + size, self.total)
        page = {"metadata": {"continue": str(end) * (end < self.total)}, "items": list(range(first, end))}
        return Response(200, {}, json.dumps({"kind": "List"} | page).encode())


async def test_kubernetes_is_asked_for_smaller_pages_when_its_objects_are_huge():
    assert await list_all(Pages(700, 130), "/pods", lambda row: row) == list(range(700))
    with pytest.raises(TooLarge):
        await list_all(Pages(700, 10), "/pods", lambda row: row)


@pytest.mark.parametrize(
    ("keep", "pages", "said"),
    [(lambda _: None, MOST_PAGES, "never came to its last page"), (str, 3, "over 1,000 pods")],
)
async def test_kubernetes_without_end(keep, pages, said):
    api = Pages(10**9)
    with pytest.raises(WatchdogError, match=said):
        await list_all(api, "/pods", keep, most=1000)
    assert api.asked == pages


async def test_an_environment_is_dropped_and_a_label_called_env_is_not():
    class OnePod:
        async def get(self, path, params):
            page = {"kind": "List", "metadata": {}, "items": [{"labels": {"env": "prod"}, "env": ["secret"]}]}
            return Response(200, {}, json.dumps(page).encode())

    assert await list_all(OnePod(), "/pods", dict) == [{"labels": {"env": "prod"}}]


@pytest.mark.parametrize(
    ("pod", "read"),
    [
        ({"spec": {"containers": [{"resources": {"limits": {"cpu": "1"}}}, {}]}}, False),
        ({"spec": {"initContainers": [{"resources": {"requests": {"amd.com/gpu": "1"}}}]}}, True),
        ({"spec": {"resourceClaims": [{"name": "a"}]}}, True),
        ({"spec": {}, "status": {"extendedResourceClaimStatus": {"resourceClaimName": "a"}}}, True),
        ({"spec": {"containers": [{"resources": {"limits": ["cpu"]}}]}}, True),
        ("no pod", True),
    ],
)
def test_only_a_pod_that_surely_has_no_gpu_is_passed_over(pod, read):
    assert may_have_gpus(pod) is read
