import getpass
import sys
from contextlib import aclosing
from dataclasses import replace

import asyncssh
import pytest

from tests.support.sampling import endpoint, on, prepend, probe, sweep
from tests.support.waiting import eventually
from watchdog.demo.machine import write_program
from watchdog.model import Endpoint, Route, SshOptions
from watchdog.store.database import Database
from watchdog.store.pins import StoredPins
from watchdog.transport.host_keys import KeyChanged, trust_for
from watchdog.transport.known_hosts import HostKey
from watchdog.transport.login_checks import LoginChecks
from watchdog.transport.pool import Pool
from watchdog.transport.ssh_config import resolve
from watchdog.transport.ssh_keywords import KeywordReader
from watchdog.transport.ssh_options import connect_options


@pytest.fixture(params=["ssh -G", "asyncssh"])
def reader(request, monkeypatch):
    """Runs a test with each reader of the ssh config."""
    if request.param == "asyncssh":
        monkeypatch.setattr("watchdog.transport.ssh_keywords.shutil.which", lambda _: None)


def restart(network, alias, **more):
    network.unplug(alias)
    network.plug_in(alias, **more)


async def test_a_banner_is_never_read_as_data(network, pool):
    machine = network.add("a", 55).machine
    row = "0, GPU-x, 0:0, 0, 0, 0, 1, 1, 0, Disabled, P0, 1, banner"
    write_program(machine.folder / "bin/sh", f'#!/bin/sh\necho "{row}"; printf "no newline"\nexec /bin/sh\n')
    assert await probe(pool, endpoint(network, "a")) == [55]


async def test_a_login_that_gives_no_shell_is_quoted(network, pool):
    write_program(network.add("a", 0).machine.folder / "bin/sh", "#!/bin/sh\necho This account is closed.\n")
    assert await probe(pool, endpoint(network, "a")) == "the login gave no shell: This account is closed."


async def test_a_restarted_server_costs_no_sample(network, pool):
    network.add("a", 1)
    await probe(pool, endpoint(network, "a"))
    restart(network, "a")
    assert await probe(pool, endpoint(network, "a")) == [1]


async def test_a_dead_host_is_not_tried_again_at_once(network, pins):
    server, pool = network.add("a", 1), Pool(pins, first_wait=60)
    network.unplug("a")
    assert "connection refused" in await probe(pool, endpoint(network, "a"))
    network.plug_in("a")
    assert ("connection refused" in await probe(pool, endpoint(network, "a")), server.logins) == (True, 0)


async def test_a_changed_key_is_refused_until_its_pin_is_dropped(network, pool, pins):
    server, host = network.add("a", 1), endpoint(network, "a")
    assert await probe(pool, host) == [1]
    restart(network, "a", new_key=True)
    assert (await probe(pool, host)).endswith("run: gpu-watchdog forget-key a")
    assert server.logins == 1
    pins.clear()
    assert await probe(pool, host) == [1]


async def test_known_hosts_outranks_a_pin(network, pool, pins, tmp_path, reader):
    server, other = network.add("a", 1), network.add("b", 1)
    listed = tmp_path / "known_hosts"
    listed.write_text(
        f"garbage\n[127.0.0.1]:{server.port} {server.public_key}\n[127.0.0.1]:{other.port} {server.public_key}\n"
    )
    ssh = {"known_hosts": str(listed)}
    assert await probe(pool, endpoint(network, "a", ssh)) == [1]
    assert f"update its line in {listed}" in await probe(pool, endpoint(network, "b", ssh))
    assert pins == {}


async def test_a_reused_cloud_address_just_works(network, pool):
    network.add("a", 1)
    assert await probe(pool, endpoint(network, "a", identity="pod:1:100")) == [1]
    restart(network, "a", new_key=True)
    assert await probe(pool, endpoint(network, "a", identity="pod:1:200")) == [1]
    assert "has changed" in await probe(pool, endpoint(network, "a", identity="pod:1:100"))


async def test_a_published_key_is_the_only_one_trusted(network, pool):
    server, other = network.add("a", 1), network.add("b", 1)
    vm = endpoint(network, "a", identity="vm:1", host_keys=("junk", server.public_key))
    assert await probe(pool, vm) == [1]
    assert "publishes" in await probe(pool, replace(vm, host_keys=(other.public_key,)))


async def test_a_revoked_key_is_refused_on_a_cloud_too(network, pool, tmp_path):
    server, other = network.add("a", 1), network.add("b", 1)
    listed = tmp_path / "known_hosts"
    vm = endpoint(network, "a", {"known_hosts": str(listed)}, identity="vm:1", host_keys=(server.public_key,))
    listed.write_text(f"* {other.public_key}\n")
    assert await probe(pool, vm) == [1]
    listed.write_text(f"@revoked * {server.public_key}\n")
    pool.disconnect(vm)
    assert (f"is revoked in {listed}" in await probe(pool, vm), server.logins) == (True, 1)


async def test_a_pin_on_a_name_with_capitals_still_holds(network, tmp_path):
    server, other = network.add("a", 1), network.add("b", 1)
    prepend(network, "HostKeyAlias Lab-1")
    async with aclosing(await Database.open(tmp_path / "state")) as database:
        pins = StoredPins(database)
        await pins.set_pin(f"Lab-1:{server.port}", "a", other.public_key)
        pool = Pool(pins, 0)
        assert "has changed" in await probe(pool, endpoint(network, "a"))
        assert await pins.forget("lab-1") == [f"Lab-1:{server.port}"]
        assert await probe(pool, endpoint(network, "a")) == [1]
        pool.close()


async def test_the_key_of_a_host_that_asks_for_none_of_ours_is_checked(network, pool, tmp_path, monkeypatch):
    server = network.add("a", 1)
    monkeypatch.setattr(network.handler, "begin_auth", lambda *_: False, raising=False)
    (tmp_path / "revoked").write_text(server.public_key)
    prepend(network, f"RevokedHostKeys {tmp_path}/revoked")
    assert ("is revoked" in await probe(pool, endpoint(network, "a")), server.sessions) == (True, 0)


@pytest.mark.parametrize("how", ["via", "jump", "ProxyJump"])
async def test_nodes_share_one_connection_to_their_gateway(network, pool, how, reader):
    login = network.add("login")
    names = [f"node{number}" for number in range(12)]
    for name in names:
        network.add(name, 3)
    if how == "ProxyJump":
        network.config_file.write_text(network.config_file.read_text() + "  ProxyJump login\n")
    options = {"via": {"via": endpoint(network, "login")}, "jump": {"ssh": {"jump": "login"}}}.get(how, {})
    nodes = [endpoint(network, name, **options) for name in names]
    assert [sample.problem for sample in await sweep(pool, *map(on, nodes))] == [None] * 12
    pool.close_unused(nodes[:1])
    await eventually(lambda: not network.servers["node1"].connections)
    assert (await probe(pool, nodes[0]), login.logins, network.servers["node0"].logins) == ([3], 1, 1)
    network.unplug("login")
    assert (await probe(pool, nodes[0])).startswith("via login: ")


async def test_a_login_made_by_a_listing_outlasts_a_sweep_that_does_not_know_the_machine_yet(network, pool):
    server, host = network.add("new", 3), endpoint(network, "new")
    await LoginChecks(pool, 120).check([host])
    pool.close_unused([])
    pool.close_unused([host])
    assert (await probe(pool, host), server.logins) == ([3], 1)
    pool.close_unused([])
    assert not pool.is_connected(host)


async def test_a_held_login_that_no_sweep_comes_to_need_is_closed(network, pool):
    network.add("gone", 3)
    await probe(pool, host := endpoint(network, "gone"))
    pool.hold([host], 0)
    pool.close_unused([])
    assert not pool.is_connected(host)


async def test_another_address_is_tried_when_the_first_is_dead(network, pool):
    network.add("outside", 0)
    network.add("inside", 9)
    network.unplug("outside")
    assert await probe(pool, endpoint(network, "outside", routes=(Route("outside"), Route("inside")))) == [9]


async def test_a_proxy_command_works_and_its_errors_are_quoted(network, pool, tmp_path, reader):
    network.add("a", 2)
    network.add("b", 2)
    relay = tmp_path / "relay.py"
    relay.write_text(
        "import os, select, socket, sys\n"
        "peer = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n"
        "while True:\n"
        "    print('noise', file=sys.stderr, flush=True)\n"
        "    source = select.select([0, peer.fileno()], [], [])[0][0]\n"
        "    os.write(1 if source else peer.fileno(), os.read(source, 65536) or sys.exit())\n"
    )
    proxies = (
        f"Host a\n ProxyCommand {sys.executable} {relay} %p\nHost b\n ProxyCommand echo Log in first >&2\n"
    )
    network.config_file.write_text(proxies + network.config_file.read_text())
    assert await probe(pool, endpoint(network, "a")) == [2]
    assert "Log in first" in await probe(pool, endpoint(network, "b"))


async def test_a_refused_key_is_not_offered_again_soon(network, pool, tmp_path):
    server = network.add("a", 0)
    key = tmp_path / "other"
    server.host_key.write_private_key(key)
    host = endpoint(network, "a", {"key_file": str(key), "user": "ml"})
    assert "refused the SSH key for user ml" in await probe(pool, host)
    key.write_bytes(network.key_file.read_bytes())
    assert ("refused" in await probe(pool, host), server.logins) == (True, 0)


async def test_a_key_that_cannot_be_used_says_so(network, pool):
    network.add("a", 0)
    assert "cannot be used" in await probe(
        pool, endpoint(network, "a", {"key_file": str(network.config_file)})
    )


async def test_the_known_hosts_line_for_port_22_does_not_rule_out_another_port(network, pool, tmp_path):
    network.add("container", 1)
    (tmp_path / "known_hosts").write_text(f"127.0.0.1 {network.add('host').public_key}\n")
    assert await probe(
        pool, endpoint(network, "container", {"known_hosts": str(tmp_path / "known_hosts")})
    ) == [1]


@pytest.mark.parametrize(
    "lines",
    [
        "UseKeychain yes",
        "Match localnetwork 192.0.2.0/32\n User x",
        "Ciphers ^aes128-ctr\nKexAlgorithms -*sha1\nMACs +hmac-sha1\nHostKeyAlgorithms +ssh-rsa",
        "CheckHostIP yes\nAddressFamily inet\nSetEnv A=b\nSendEnv LANG\nConnectTimeout 5\nIdentityAgent none\nProxyCommand none",
    ],
)
async def test_either_reader_takes_what_people_write(network, pool, reader, lines):
    network.add("a", 1)
    prepend(network, lines)
    assert await probe(pool, endpoint(network, "a")) == [1]


async def test_a_config_that_cannot_be_read_names_its_file_and_line(network, pool, tmp_path, reader):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text("Host *\n Port twenty\n")
    assert f"{tmp_path}/.ssh/config line 2: " in await probe(pool, Endpoint("a", "127.0.0.1", SshOptions()))


async def test_the_usual_files_are_those_in_home(network, pool, tmp_path, reader):
    server, other = network.add("a", 1), network.add("b", 1)
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/google_compute_engine").write_bytes(network.key_file.read_bytes())
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:* {server.public_key}")
    a, b = (Endpoint("a", "127.0.0.1", SshOptions(port=each.port)) for each in (server, other))
    assert (await probe(pool, a), f"{tmp_path}/.ssh/known_hosts" in await probe(pool, b)) == ([1], True)


@pytest.mark.parametrize("named", [False, True])
async def test_a_node_has_the_user_of_its_login_node_unless_the_config_names_one(network, reader, named):
    prepend(network, f"User {getpass.getuser()}" if named else "")
    keywords, login = KeywordReader(), endpoint(network, "login", {"user": "ml"})
    behind = await resolve(keywords, login, Route("login"), None)
    node = await resolve(keywords, endpoint(network, "node", via=login), Route("node"), behind)
    assert node.user == (getpass.getuser() if named else "ml")


async def test_ssh_is_asked_once_for_a_host_that_stays_connected(network, pool, tmp_path):
    network.add("a", 1)
    prepend(network, f'Match exec "echo >>{tmp_path}/asked"')
    assert [await probe(pool, endpoint(network, "a")) for _ in range(3)] == [[1]] * 3
    assert (tmp_path / "asked").read_text() == "\n"


@pytest.mark.parametrize(
    ("lines", "address", "refused"),
    [
        ("CheckHostIP yes", "192.0.2.1", True),
        ("CheckHostIP yes", "192.0.2.2", False),
        ("CheckHostIP yes", "192.0.2.3", False),
        ("CheckHostIP yes", "127.0.0.9", False),
        ("CheckHostIP yes\nProxyCommand relay", "192.0.2.1", False),
        ("CheckHostIP no", "192.0.2.1", False),
    ],
)
async def test_check_host_ip(network, pins, tmp_path, lines, address, refused):
    """ssh skips this check on loopback, so the key is judged here without a connection."""
    ours, other = network.add("a", 1).public_key.strip(), network.add("b", 1).public_key.strip()
    listed = tmp_path / "known_hosts"
    listed.write_text(f"[192.0.2.1]:*,[127.0.0.9]:* {other}\n[192.0.2.2]:* {ours}\n")
    prepend(network, lines)
    host = endpoint(network, "a", {"known_hosts": str(listed)})
    trust = await trust_for(host, await resolve(KeywordReader(), host, Route("a"), None), pins)
    check = trust.check(HostKey(asyncssh.import_public_key(ours)), address)
    if refused:
        with pytest.raises(KeyChanged, match=f"update the line for {address} in {listed}"):
            await check
    else:
        assert await check


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", (70, 1)),
        ("ServerAliveInterval 300", (70, 1)),
        ("ServerAliveInterval 20", (20, 3)),
        ("ServerAliveInterval 20\nServerAliveCountMax 5", (20, 5)),
    ],
)
async def test_the_ssh_config_can_ask_for_keepalives_sooner(tmp_path, reader, lines, expected):
    (file := tmp_path / "config").write_text(f"{lines}\n")
    options = connect_options(
        await KeywordReader().read("127.0.0.1", SshOptions(config_file=str(file)), None)
    )
    assert (options["keepalive_interval"], options["keepalive_count_max"]) == expected
