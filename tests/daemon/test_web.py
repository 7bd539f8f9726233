import signal
import socket
from contextlib import ExitStack, closing
from http import HTTPStatus

import anyio
import httpx
import pytest

from tests.support.browser import chromium
from tests.support.daemon import QUICK
from tests.support.servers import free_ports
from watchdog.daemon import http_server
from watchdog.daemon.web import TEXT, Web

NAME = "<i>lab</i>"


def configure(world, port, **more):
    host = {"name": NAME, "address": "lab", "usd_per_hour": 3600}
    world.configure(
        **QUICK, policy={"advisory_after": "300ms"}, host=[host], listen=f"127.0.0.1:{port}", **more
    )


@pytest.fixture
def port(world):
    world.network.add("lab", 0, 0)
    return free_ports(1)[0]


@pytest.mark.xdist_group("browser")
async def test_the_page_is_off_until_it_is_asked_for_and_is_then_live(world, daemons, port):
    configure(world, port)
    daemons.start()
    daemons.until_messages(1)
    refused = httpx.get(url := f"http://127.0.0.1:{port}/")
    assert (refused.status_code, "page = true" in refused.text) == (404, True)
    configure(world, port, page=True)
    daemons.process.send_signal(signal.SIGHUP)
    daemons.until(lambda: "Spent" in httpx.get(url).text)
    async with chromium() as browser:
        await (tab := await browser.new_page()).goto(url)
        assert f"{NAME}: 2×H100 idle" in await tab.inner_text("#alerts")
        assert (await tab.locator("#timelines svg").count(), await tab.locator(".warning").count()) == (2, 0)
    world.network.servers["lab"].machine.set(90, 90)
    daemons.until(lambda: "1 workload: 1 busy" in (text := httpx.get(url).text) and "gpu-idle" not in text)
    head = httpx.head(url)
    assert (head.status_code, head.content, httpx.post(url).status_code) == (200, b"", 405)


def test_a_page_needs_an_address(world, daemons, port):
    world.configure(page=True, host=[{"name": "lab"}])
    done = daemons.command("run")
    assert (done.returncode, "Add listen" in done.stderr) == (2, True)


def test_clients_that_are_slow_or_talk_nonsense_hold_nothing_up_and_leave_no_log(world, daemons, port):
    configure(world, port, page=True)
    daemons.start()
    requests = (
        b"",
        b"GET / HT",
        b"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        b"\xff\x00\r\n\r\n",
        b"GET /" + b"a" * 10**5,
    )
    with ExitStack() as clients:
        for request in requests * 10:
            clients.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request)
        daemons.sweeps(5)
        assert httpx.get(f"http://127.0.0.1:{port}/healthz?full").text == "ok\n"
        daemons.stop()
    assert [event for event in daemons.events() if event["level"] == "error"] == []


@pytest.mark.parametrize("request_", [b"GET / HT", b"GET / HTTP/1.0\r\n\r\n"])
async def test_a_client_that_never_finishes_is_cut_off(monkeypatch, request_):
    monkeypatch.setattr(http_server, "CONNECTION_SECONDS", 0.2)
    [port], body = free_ports(1), b"x" * 50 * 10**6
    with closing(await Web.open(("127.0.0.1", port))) as web:
        web.pages["/"] = lambda: (HTTPStatus.OK, TEXT, body)
        async with await anyio.connect_tcp("127.0.0.1", port) as client:
            await client.send(request_)
            await anyio.sleep(0.5)  # On the server's own loop, so its timer has fired.
            received = 0
            with anyio.fail_after(30), pytest.raises((anyio.EndOfStream, anyio.BrokenResourceError)):
                while True:
                    received += len(await client.receive())
    assert received < len(body)
