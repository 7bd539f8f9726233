"""What the HTTP client refuses to send, and how it paces and signs the rest."""

from contextlib import aclosing

import anyio
import pytest

from tests.support.standins.server import StandIn
from watchdog.demo.server import Reply
from watchdog.transport.allowed import Allowed, NotAllowed
from watchdog.transport.http import BearerToken, Reader

PODS = Allowed(("/v2/pods", "/v2/pods/{id}"))
ACTIONS = Allowed(("/",), ("DescribeInstances",))


class Recorder:
    """A signer that keeps what it was asked to sign."""

    def __init__(self):
        self.urls = []

    async def sign(self, url, *, renew):
        self.urls.append(url)
        return {}


@pytest.fixture
def server():
    with StandIn() as server:
        server.outage = Reply(200, {})
        yield server


@pytest.mark.parametrize(
    ("allowed", "path", "params"),
    [
        (PODS, "/v2/pods/a/stop", {}),
        (PODS, "/v2/secrets", {}),
        (PODS, "/v2/pods/", {}),
        (PODS, "/v2/pods\n", {}),
        (PODS, "/v2/pods/..", {}),
        (PODS, "/v2/pods/%2e%2e%2Fsecrets", {}),
        (PODS, "/v2/pods/a?Action=Stop", {}),
        (PODS, "/v2/pods", {"Action": "DescribeInstances"}),
        (PODS, "/v2/pods/a", {"$httpMethod": "DELETE"}),
        (ACTIONS, "/", {}),
        (ACTIONS, "/", {"Action": "TerminateInstances"}),
        (ACTIONS, "/", {"Action": "DescribeInstanceAttribute"}),
        (ACTIONS, "/", {"Action": "DescribeInstances&Action=StopInstances"}),
        (ACTIONS, "/", {"Action": "DescribeInstances", "action": "StopInstances"}),
        (ACTIONS, "/", {"Action": "DescribeInstances", "Operation": "StopInstances"}),
        (ACTIONS, "/other", {"Action": "DescribeInstances"}),
    ],
)
async def test_what_is_not_on_the_list_is_neither_signed_nor_sent(server, allowed, path, params):
    async with aclosing(Reader(server.url, signer := Recorder(), allowed)) as reader:
        with pytest.raises(NotAllowed, match="was not sent"):
            await reader.get(path, params)
    assert (signer.urls, list(server.requests)) == ([], [])


@pytest.mark.parametrize("tail", ["", "/", "/?", "#?Action=StopInstances"])
async def test_a_value_cannot_add_an_action(server, tail):
    params = {"Action": "DescribeInstances", "NextToken": "a/b+ =&Action=StopInstances"}
    async with aclosing(Reader(server.url + tail, signer := Recorder(), ACTIONS)) as reader:
        await reader.get("/", params)
    assert [(request.path, request.query) for request in server.requests] == [("/", params)]
    assert signer.urls == [
        f"{server.url}/?Action=DescribeInstances&NextToken=a%2Fb%2B%20%3D%26Action%3DStopInstances"
    ]


@pytest.mark.parametrize("tail", ["/?Action=StopInstances&x=", "?Action=StopInstances#", "/proxy?cluster=a"])
async def test_an_address_with_a_query_is_refused_and_not_read_without_it(server, tail):
    async with aclosing(Reader(server.url + tail, Recorder(), ACTIONS)) as reader:
        with pytest.raises(NotAllowed, match=r"Remove all from the \? on"):
            await reader.get("/", {"Action": "DescribeInstances"})
    assert not server.requests


@pytest.mark.parametrize("tail", ["/a/v2/pods", "/a/v2/pods/", "/a/v2/pods?limit=1&Action=Stop"])
async def test_the_address_can_be_that_of_a_whole_request(server, tail):
    async with aclosing(Reader(server.url + tail, Recorder(), PODS)) as reader:
        await reader.get("/v2/pods", {"limit": "5"})
    assert [(request.path, request.query) for request in server.requests] == [("/a/v2/pods", {"limit": "5"})]


async def test_a_paced_client_keeps_its_gap_and_tries_a_lost_turn_again(server):
    server.mishaps.extend([Reply(200, {}), Reply(429, b"too frequent")])
    started = anyio.current_time()
    async with aclosing(Reader(server.url, BearerToken(None), PODS, gap=0.3)) as reader:
        assert [(await reader.get("/v2/pods")).status for _ in range(2)] == [200, 200]
    assert (len(server.requests), anyio.current_time() - started >= 0.6) == (3, True)
