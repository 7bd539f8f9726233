"""The benchmarks. `make bench` runs all; `make bench ARGS="cpu:100 start"` runs some."""

import collections
import random
import signal
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.bench import big_clusters, clients, cpu_per_host, floods, many_rules, rotating_token
from tests.bench.history import history  # noqa: F401  # Parts are found by name.
from tests.bench.rig import PORT, Rig, addresses
from tests.support.prometheus import Exporter, Prometheus
from tests.support.standins.runpod import Runpod
from watchdog.collector.open_files import raise_limit
from watchdog.daemon.watch import SWEEPS_PER_TOTAL
from watchdog.demo.world import COMMAND
from watchdog.probe.nvidia_smi import ALL_FIELDS
from watchdog.transport.shell import script


def show(what, figure):
    print(f"{what:68} {figure}", flush=True)


def seconds(argv, runs=7):
    def once():
        began = time.perf_counter()
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(runs))


def all_read(number):
    return lambda sweep: sweep.get("busy", 0) + sweep.get("idle", 0) >= number


def cpu(rig, number):
    cpu_per_host.measure(rig, int(number), show)


def system_ssh(rig):
    hosts = addresses(100)
    show("100 hosts, CPU per probe: a new ssh", f"{clients.new_ssh(rig, hosts):.2f} ms")
    show("100 hosts, CPU per probe: ssh over ControlMaster", f"{clients.control_master(rig, hosts):.2f} ms")


def hosts(rig, number):
    """One sweep a minute, with the daemon held to one core.

    Thousands of hosts on the other core keep it so busy in a sweep that a few never get to finish a login.
    """
    number, began = int(number), time.monotonic()
    with rig.on_one_core(), rig.daemon(addresses(number), 60, command=big_clusters.COMMAND) as daemon:
        daemon.after(1, all_read(0.99 * number))
        show(f"{number} hosts, until 99% have been read", f"{time.monotonic() - began:.0f} s")
        started, sweeps = time.time(), daemon.after(SWEEPS_PER_TOTAL)
        peak = daemon.megabytes("VmHWM")
        stalls = big_clusters.longest_stall(daemon), big_clusters.longest_stall(daemon, started)
        show("  longest stall, and since then", "{:.2f} s, {:.2f} s".format(*stalls))
        show("  most unknown at the end of a sweep since then", max(s.get("unknown", 0) for s in sweeps))
        show(
            f"status on {number} workloads",
            f"{seconds([*COMMAND, 'status', '--config', daemon.config], 3):.2f} s",
        )
    with closing(sqlite3.connect(daemon.state / "state.db")) as database:
        query = "SELECT sum(pgsize) * 1.0 / (SELECT count(*) FROM samples) FROM dbstat WHERE name = 'samples'"
        show("history on disk per sample", f"{database.execute(query).fetchone()[0]:.0f} bytes")
    longest = max(sweep["seconds"] for sweep in sweeps)
    each = (sweeps[-1]["cpu"] - sweeps[0]["cpu"]) / (len(sweeps) - 1)
    show(
        f"{number} hosts on one core",
        f"{each:.2f} s of CPU a sweep, which took up to {longest:.0f} s; {peak:.0f} MB",
    )


def start(rig):
    show("--help", f"{seconds([*COMMAND, '--help']):.2f} s")
    libraries = "import asyncssh, httpx, google.auth.transport.requests"
    show("importing the SSH and cloud libraries alone", f"{seconds([sys.executable, '-c', libraries]):.2f} s")


def churn(rig, sweeps=1500):
    """Fifty pods, of which one is replaced every other sweep."""
    with Runpod() as cloud:
        cloud.page_size = None
        (key := rig.folder / "key").write_text(cloud.key)
        hosts = addresses(100 + int(sweeps) // 2)

        def add():
            cloud.add_pod("pod", PORT, gpus=8)["ssh"]["direct"]["host"] = hosts.pop()

        for _ in range(50):
            add()
        sizes = []
        with rig.daemon(
            [], 0.3, discover_every="0.3s", runpod=[{"api_url": cloud.url, "api_key_file": key}]
        ) as daemon:
            for step in range(int(sweeps) // 2 + 1):
                daemon.after(2)
                with cloud.lock:
                    cloud.pods.pop(0)
                    add()
                sizes += [f"{daemon.megabytes():.1f}"] * (step % 125 == 0)
    show("memory every 250 sweeps, with hosts coming and going", ", ".join(sizes) + " MB")


def stragglers(rig):
    """The time from the start of a sweep until a healthy host's sample is taken."""
    healthy = addresses(90)
    # A listener that never accepts, with its queue full, drops every packet.
    with socket.create_server(("127.8.0.1", 2223), backlog=0), socket.create_connection(("127.8.0.1", 2223)):
        delays = []
        for bad in ([], addresses(5, net=9) + [f"u{n}@127.8.0.1:2223" for n in range(5)]) * 2:
            with rig.daemon(healthy + bad, 1, ssh={"config_file": rig.ssh_config, "timeout": "3s"}) as daemon:
                daemon.after(2, all_read(90))
                since = time.time()
                time.sleep(14)
            starts = sorted(
                datetime.fromisoformat(s["timestamp"]).timestamp() - s["seconds"] for s in daemon.sweeps
            )
            starts = [start for start in starts if since < start < since + 10]
            with closing(sqlite3.connect(daemon.state / "state.db")) as database:
                times = [
                    at for (at,) in database.execute("SELECT time FROM samples WHERE length(sample) > 100")
                ]
            delays.append(
                [at - 1000 * start for start in starts for at in times if 0 <= at - 1000 * start < 990]
            )
    none, some = (statistics.mean(delays[n] + delays[n + 2]) for n in (0, 1))
    show(
        "mean sample delay with 10% of hosts hanging or dropping packets",
        f"{some:.0f} ms, {some / none:.2f} times {none:.0f} ms",
    )


def on_the_host(rig):
    """Counts the processes that a sample starts, from the kernel's count of forks."""
    for name, more in (("busy", ""), ("quiet", "more")):
        variables = {"PATH": f"{rig.folder}/bin:/usr/bin:/bin", "SSH_CONNECTION": "a b 127.1.0.1 d"}
        with subprocess.Popen(
            ["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, env=variables
        ) as shell:
            shell.stdin.write(script())
            collections.deque(iter(shell.stdout.readline, "gpu-watchdog ready 1\n"), 0)
            pids = []
            for _ in range(3):
                shell.stdin.write(f"gpu-watchdog\tT\tgpus\t45\t:{','.join(ALL_FIELDS)}\t:\t:{more}\t:\n")
                calls = sum(
                    line in ("T gpus\n", "T apps\n") for line in iter(shell.stdout.readline, "T end\n")
                )
                pids.append(int(Path("/proc/sys/kernel/ns_last_pid").read_text()))
        show(f"processes per sample on a {name} host", f"{pids[2] - pids[1]}, of which {calls} nvidia-smi")


def replay(rig):
    dice = random.Random(1)
    for cards in (8, 1):
        rows = (
            f"{1798200000 + 60 * minute},w{job},{card},{util},{dice.randint(30000, 60000)},{util // 3},{dice.uniform(100, 600):.2f},700,upload,9.5\n"
            for minute in range(10_000 // cards)
            for job in range(10)
            for card in range(cards)
            for util in [0 if (minute // 200 + job) % 2 else dice.randint(50, 100)]
        )
        (file := rig.folder / "samples.csv").write_text(
            "time,workload,gpu,util,mem_mib,mem_util,power_w,power_limit_w,phase,usd_per_hour\n"
            + "".join(rows)
        )
        show(
            f"replay of 100,000 rows, {cards} GPUs a workload",
            f"{seconds([*COMMAND, 'replay', file, '--json'], 3):.1f} s",
        )


def prometheus(rig):
    """50,000 GPUs on 6,250 listed hosts, through a real Prometheus."""
    hosts = [f"node{n:04}" for n in range(6250)]
    with Exporter() as exporter, Prometheus(rig.folder / "prometheus", exporter, every="20s") as server:
        for number, host in enumerate(hosts):
            exporter.cards |= {(host, card): {"util": 90 * bool(number % 10)} for card in range(8)}
        server.until_scraped()
        tables = [{"name": host, "sample_via": "prometheus"} for host in hosts]
        with rig.daemon([], 20, prometheus_url=server.url, host=tables) as daemon:
            sweeps = daemon.after(3, all_read(len(hosts)))
            peak = daemon.megabytes("VmHWM")
    show(
        "50,000 GPUs read from Prometheus and judged",
        ", ".join(f"{s['seconds']:.1f}" for s in sweeps) + f" s; {peak:.0f} MB",
    )


def rules(rig):
    many_rules.measure(rig, show)


def slurm(rig, form, gpus, every=60):
    """On a busy machine, give more seconds between sweeps, or the samples come too late to count."""
    big_clusters.slurm(rig, show, form, int(gpus), int(every))


def kubernetes(rig, gpus):
    big_clusters.kubernetes(rig, show, int(gpus))


def endless(rig, *names):
    floods.measure(rig, show, *names)


def token(rig):
    rotating_token.measure(rig, show)


def main():
    raise_limit()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        for part in sys.argv[1:] or (
            "cpu:100",
            "cpu:1000",
            "system_ssh",
            "hosts:1000",
            "hosts:2000",
            "start",
            "churn",
            "stragglers",
            "on_the_host",
            "prometheus",
            "rules",
            "slurm:json:50000:40",
            "slurm:text:50000:40",
            "kubernetes:10000",
            "endless",
            "token",
            "replay",
            "history",
        ):
            name, *arguments = part.split(":")
            globals()[name](rig, *arguments)
        rig.sshd.terminate()


if __name__ == "__main__":
    main()
