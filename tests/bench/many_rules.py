"""What 1,000 rules cost the daemon on a Slurm cluster of 2,000 jobs, against no rules."""

import signal
import statistics
import threading
import time
from pathlib import Path

import httpx

from tests.support.prometheus import Exporter, Prometheus
from tests.support.servers import free_ports, listening
from tests.support.waiting import until
from watchdog.demo.machine import Machine, slurm_job

JOBS, RULES, EVERY = 2000, 1000, 5


def rules():
    """A quarter each by name, by part of a name, by owner and by label. Most jobs match one, and some none."""
    forms = (
        lambda n: {"lane": "slurm", "name": f"project-{n}-*"},
        lambda n: {"name": f"*-{n}-seed[0-9]*"},
        lambda n: {"owner": f"user{n}"},
        lambda n: {"labels": {"account": f"team{n}"}, "min_gpus": 1},
    )
    return [{"match": forms[n % 4](n), "usd_per_hour": n + 1, "continue": n % 3 == 0} for n in range(RULES)]


def job(number):
    n, place = number % (RULES + 100), (f"node{number // 8}", f"gpu:1(IDX:{number % 8})")
    return slurm_job(
        number + 1, f"project-{n}-seed{number}", *place, user_name=f"user{n}", account=f"team{n}"
    )


def longest_stall(pid, port, done):
    """Returns the most CPU time that the loop's thread spent between two answers to /healthz."""

    def busy():
        return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9

    longest = 0
    with httpx.Client(timeout=60) as client:
        while not done():
            before = busy()
            client.get(f"http://127.0.0.1:{port}/healthz")
            time.sleep(0.02)
            longest = max(longest, busy() - before)
    return longest


def once(rig, url, rule):
    """Returns the CPU seconds of a start, two sweeps, a reload and two more; and the longest stall in them."""
    [port] = free_ports(1)
    slurm = [{"name": "c", "login": "127.1.0.1", "users": ["*"], "sample_via": "prometheus"}]
    keys = {"listen": f"127.0.0.1:{port}", "discover_every": f"{EVERY}s", "prometheus_url": url}
    with rig.daemon([], EVERY, slurm=slurm, rule=rule, **keys) as daemon:

        def story():
            daemon.after(2, lambda sweep: sweep.get("busy") == JOBS)
            daemon.process.send_signal(signal.SIGHUP)
            daemon.after(2)

        (thread := threading.Thread(target=story)).start()
        until(lambda: listening("127.0.0.1", port))
        stall = longest_stall(daemon.process.pid, port, lambda: not thread.is_alive())
        return daemon.sweeps[-1]["cpu"], stall


def measure(rig, show):
    login = Machine(rig.folder / "login")
    login.run_jobs(*map(job, range(JOBS)))
    for name in ("squeue", "sinfo"):
        (program := rig.folder / "bin" / name).write_text(
            f'#!/bin/sh\nMACHINE={login.folder} exec {login.folder}/bin/{name} "$@"\n'
        )
        program.chmod(0o755)
    with Exporter() as exporter, Prometheus(rig.folder / "rules-prometheus", exporter, every="4s") as server:
        exporter.cards = {(f"node{n // 8}", n % 8): {"util": 90} for n in range(JOBS)}
        server.until_scraped()
        runs = [[once(rig, server.url, rule) for rule in ([], rules())] for _ in range(3)]
    (bare, bare_stall), (cpu, stall) = (
        (statistics.median(cpu for cpu, _ in each), max(stall for _, stall in each))
        for each in zip(*runs, strict=True)
    )
    show("1,000 rules, 2,000 jobs: CPU", f"{cpu:.2f} s, {cpu / bare:.2f} times {bare:.2f} s with no rules")
    show("1,000 rules, 2,000 jobs: longest stall", f"{stall:.2f} s; {bare_stall:.2f} s with no rules")
