"""What 1,000 rules cost the daemon on a Slurm cluster of 2,000 jobs, against no rules."""

import signal
import statistics
import time

from tests.bench.big_clusters import COMMAND, longest_stall, pose_as_slurm
from tests.support.prometheus import Exporter, Prometheus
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


def once(rig, slurm, url, rule):
    """Returns the CPU seconds of a start, two sweeps, a reload and two more; and the longest stall in them."""
    keys = {"slurm": slurm, "rule": rule, "discover_every": f"{EVERY}s", "prometheus_url": url}
    with rig.daemon([], EVERY, command=COMMAND, **keys) as daemon:
        # Until it has its state, it is loading its modules and has no loops to hold up.
        until((daemon.state / "state.db").exists)
        since = time.time()
        daemon.after(2, lambda sweep: sweep.get("busy") == JOBS)
        with daemon.config.open("a") as config:
            config.write("policy.idle_percent = 4\n")  # This changes the thresholds of every job.
        daemon.process.send_signal(signal.SIGHUP)
        cpu = daemon.after(2)[-1]["cpu"]
    return cpu, longest_stall(daemon, since)


def measure(rig, show):
    login = Machine(rig.folder / "login")
    login.run_jobs(*map(job, range(JOBS)))
    slurm = pose_as_slurm(rig, f'MACHINE={login.folder} exec {login.folder}/bin/{{}} "$@"')
    with Exporter() as exporter, Prometheus(rig.folder / "rules-prometheus", exporter, every="4s") as server:
        exporter.cards = {(f"node{n // 8}", n % 8): {"util": 90} for n in range(JOBS)}
        server.until_scraped()
        runs = [[once(rig, slurm, server.url, rule) for rule in ([], rules())] for _ in range(3)]
    (bare, bare_stall), (cpu, stall) = (
        (statistics.median(cpu for cpu, _ in each), max(stall for _, stall in each))
        for each in zip(*runs, strict=True)
    )
    show("1,000 rules, 2,000 jobs: CPU", f"{cpu:.2f} s, {cpu / bare:.2f} times {bare:.2f} s with no rules")
    show("1,000 rules, 2,000 jobs: longest stall", f"{stall:.2f} s; {bare_stall:.2f} s with no rules")
