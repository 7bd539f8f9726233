"""After years of history. `make bench ARGS=history` runs all of these, and `ARGS=history:reports:pruning` some."""

import asyncio
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import httpx

from tests.bench import big_state
from tests.support.browser import PHONE, chromium
from tests.support.daemon import Daemons
from tests.support.servers import free_ports
from tests.support.standins.world import World
from watchdog.daemon.live_page import LivePage
from watchdog.demo.world import CHAT, COMMAND
from watchdog.store.episodes import Episodes
from watchdog.store.migration import migrate

_PATIENCE = 900


def show(what, figure):
    print(f"{what:68} {figure}", flush=True)


def history(rig, *parts):
    for part in parts or ("migration", "start_up", "reports", "chat_report", "pruning", "page"):
        globals()[part](rig.folder / "big")


def old_state(folder):
    if not (folder / "format-1").exists():
        big_state.build(folder / "format-1")
    return folder / "format-1"


def new_state(folder):
    if not (folder / "format-2").exists():
        shutil.copytree(old_state(folder), folder / "format-2")
        with closing(sqlite3.connect(folder / "format-2/state.db", isolation_level=None)) as database:
            migrate(database)
    return folder / "format-2"


class Gauge:
    """Watches a daemon from outside."""

    def __init__(self, daemons, port):
        self._daemons, self._port, self._log = daemons, port, daemons.world.state_dir / "state.db-wal"
        self.stall = self.wal_mb = 0.0
        self.ended = False
        threading.Thread(target=self._watch, daemon=True).start()

    def cpu(self):
        return time.clock_gettime((~self._daemons.process.pid << 3) | 2)

    def megabytes(self, field="VmHWM"):
        status = Path(f"/proc/{self._daemons.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def bytes_read(self):
        return int(Path(f"/proc/{self._daemons.process.pid}/io").read_text().split()[1])

    def stalls(self):
        lines = (self._daemons.world.folder / "stalls").read_text().splitlines()
        longest = max(float(line.split()[1]) for line in lines)
        return f"longest stall since the start {longest:.2f} s of CPU, longest wait for /healthz {self.stall:.2f} s"

    def _watch(self):
        with httpx.Client(timeout=_PATIENCE) as client:
            while not self.ended:
                with suppress(httpx.HTTPError):
                    began = time.monotonic()
                    client.get(f"http://127.0.0.1:{self._port}/healthz")
                    self.stall = max(self.stall, time.monotonic() - began)
                with suppress(OSError):
                    self.wal_mb = max(self.wal_mb, self._log.stat().st_size / 1e6)
                time.sleep(0.2)


@contextmanager
def daemon_on(state, hosts=1, telegram=None, **keys):
    """Yields a daemon that is not started yet, with a copy of a state and some idle hosts."""
    with tempfile.TemporaryDirectory(dir=state.parent) as folder, World(Path(folder)) as world:
        shutil.copytree(state, world.state_dir)
        os.sync()
        [port], names = free_ports(1), [f"lab{number}" for number in range(hosts)]
        for name in names:
            world.network.add(name, 0)
        world.configure(
            sample_every="500ms",
            listen=f"127.0.0.1:{port}",
            host=[{"name": name} for name in names],
            telegram=world.telegram_table(**telegram or {}),
            **keys,
        )
        gauge = Gauge(daemons := Daemons(world), port)
        try:
            yield daemons, gauge
        finally:
            gauge.ended = True
            daemons.stop()


def logged_at(event):
    return datetime.fromisoformat(event["timestamp"]).timestamp()


def start(daemons, **variables):
    with daemons.log.open("ab") as log:
        argv = (sys.executable, "-m", "tests.bench.heartbeat", "run")
        daemons.process = subprocess.Popen(argv, env=daemons.world.environment | variables, stderr=log)


def first_sweep(daemons, gauge, **variables):
    began = time.time()
    start(daemons, **variables)
    sweep = daemons.until(lambda: daemons.events("sweep"), seconds=_PATIENCE)[0]
    return f"{logged_at(sweep) - began:.1f} s, CPU {gauge.cpu():.1f} s, {gauge.megabytes():.0f} MB"


def migration(folder):
    show("the state in format 1", f"{(old_state(folder) / 'state.db').stat().st_size / 1e9:.2f} GB")
    with (
        daemon_on(old_state(folder)) as (daemons, gauge),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        start(daemons)
        daemons.until(
            lambda: any(line.get("part") == "hourly totals" for line in daemons.events()), seconds=_PATIENCE
        )
        daemons.process.kill()
        daemons.process.wait()
        daemons.log.unlink()
        systemd.bind(address := str(daemons.world.folder / "notify"))
        heard = []

        def listen():
            while b"READY=1" not in systemd.recv(4096):
                heard.append(time.monotonic())

        threading.Thread(target=listen, daemon=True).start()
        figures = first_sweep(daemons, gauge, NOTIFY_SOCKET=address)
        show(
            "migration after a kill in the middle of one, to the first sweep",
            f"{figures}, log {gauge.wal_mb:.0f} MB",
        )
        show("  lines of progress", len(daemons.events("migrating the state")))
        show(
            "  longest time without asking systemd for more",
            f"{max(b - a for a, b in pairwise(heard)):.1f} s",
        )


def start_up(folder):
    with daemon_on(new_state(folder)) as (daemons, gauge):
        show("start-up to the first sweep", first_sweep(daemons, gauge))
        before = until_at_rest(gauge)
        show(
            "  with the check of the history after it",
            f"CPU {before:.1f} s, {gauge.stalls()}",
        )
    (folder / "empty").mkdir(exist_ok=True)
    with daemon_on(folder / "empty") as (daemons, gauge):
        show("  the same with no state", first_sweep(daemons, gauge))


def until_at_rest(gauge):
    """Returns the daemon's CPU time once it has stopped reading its file."""
    while True:
        before = gauge.bytes_read()
        time.sleep(3)
        if gauge.bytes_read() - before < 10**6:
            return gauge.cpu()


def command(state, *arguments):
    (config := state.parent / "config.toml").write_text(f'state_dir = "{state}"\n')
    began = time.monotonic()
    with subprocess.Popen([*COMMAND, *arguments, "--config", config], stdout=subprocess.DEVNULL) as process:
        peak = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(OSError, IndexError):
                peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.02)
    assert ended[1] == 0
    cpu = ended[2].ru_utime + ended[2].ru_stime
    return f"{time.monotonic() - began:.1f} s, CPU {cpu:.1f} s, {peak / 1024:.0f} MB"


def reports(folder):
    with closing(sqlite3.connect(new_state(folder) / "state.db")) as database:
        [(last,)] = database.execute("SELECT max(ended) FROM runs")
    for state, cases in (
        (
            new_state(folder),
            ("7d", "90d", "90d --json", "365d --by owner", "365d --by day", "365d --by label:account"),
        ),
        (old_state(folder), ("90d", "365d --by owner")),
    ):
        for case in cases:
            show(f"{state.name}: report --since {case}", command(state, "report", "--since", *case.split()))
        since = f"{time.time() - last + 600:.0f}s"
        show(f"{state.name}: replay of the last 10 minutes", command(state, "replay", "--since", since))


def chat_report(folder):
    with daemon_on(new_state(folder), telegram={"commands": True}) as (daemons, gauge):
        first_sweep(daemons, gauge)
        cpu, memory, telegram = until_at_rest(gauge), gauge.megabytes("VmRSS"), daemons.world.telegram
        began, gauge.stall = time.time(), 0
        telegram.say("/report 365d", CHAT)
        daemons.until(lambda: any("Wasted" in each.text for each in telegram.messages), seconds=_PATIENCE)
        figures = f"{time.time() - began:.1f} s, CPU {gauge.cpu() - cpu:.1f} s, {gauge.megabytes() - memory:.0f} MB more"
        show("/report 365d in the daemon", figures)
        starts = [
            logged_at(each) - each["seconds"] for each in daemons.events("sweep") if logged_at(each) > began
        ]
        late = max(b - a for a, b in pairwise(starts)) - 0.5
        show("  latest start of a sweep", f"{late:.2f} s; {gauge.stalls()}")


def pruning(folder):
    """Nearly all of the file goes, while one host after another reaches its advisory."""
    rules = [{"match": {"name": f"lab{n}"}, "advisory_after": f"{1 + 2 * n}s"} for n in range(20)]
    keys = {"keep_samples": "1h", "keep_totals": "7d", "rule": rules}
    with daemon_on(new_state(folder), hosts=len(rules), **keys) as (daemons, gauge):
        began = time.time()
        first_sweep(daemons, gauge)
        with closing(sqlite3.connect(daemons.world.state_dir / "state.db")) as database:
            while database.execute("SELECT min(ended) FROM runs").fetchall()[0][0] < began - 8 * 86400:
                time.sleep(0.5)
            raised = dict(database.execute("SELECT lineage, raised FROM alerts WHERE raised > ?", (began,)))
        figures = f"{time.time() - began:.0f} s, CPU {gauge.cpu():.0f} s, {gauge.megabytes():.0f} MB"
        show("pruning to an hour of samples and a week of totals", figures)
        delays = [
            logged_at(each) - raised[each["id"]] for each in daemons.events("alert") if each["id"] in raised
        ]
        show(
            f"  longest delay of {len(delays)} alerts",
            f"{max(delays):.2f} s; {gauge.stalls()}",
        )
        show("  largest write-ahead log", f"{gauge.wal_mb:.0f} MB")


def page(folder):
    if not (state := folder / "fleet").exists():
        big_state.build_fleet(state)
    show("report --html, 10,000 workloads", command(state, "report", "--html", file := folder / "page.html"))
    asyncio.run(_live_page(state, file))


async def _live_page(state, file):
    live = LivePage(state, SimpleNamespace(episodes=Episodes()))
    for which in ("first", "a later"):
        live._good_until = 0
        began, cpu, stall, getting = (
            time.monotonic(),
            time.process_time(),
            0,
            asyncio.ensure_future(live.get()),
        )
        while not getting.done():
            tick = time.monotonic()
            await asyncio.sleep(0.02)
            stall = max(stall, time.monotonic() - tick - 0.02)
        figures = (
            f"{time.monotonic() - began:.1f} s, CPU {time.process_time() - cpu:.1f} s, stall {stall:.2f} s"
        )
        show(f"  the live page, {which} time", figures)
    async with chromium() as browser:
        tab, began = await browser.new_page(viewport=PHONE), time.monotonic()
        await tab.goto(file.as_uri())
        show(
            "  its size; Chromium loads it in",
            f"{file.stat().st_size / 1e6:.1f} MB; {time.monotonic() - began:.1f} s",
        )
