"""The ways to run nvidia-smi on many hosts that the daemon is measured against. Each gives ms of CPU per probe."""

import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.rig import QUERY
from tests.support.waiting import until

SWEEPS = 3


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _ssh_each(rig, hosts, *options):
    def probe(host):
        assert (
            subprocess.run(
                ["ssh", "-F", rig.ssh_config, *options, host, QUERY], capture_output=True
            ).stdout.count(b"\n")
            == 8
        )

    before = _children_cpu()
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(probe, hosts))
    return _children_cpu() - before


def new_ssh(rig, hosts):
    return 1000 * _ssh_each(rig, hosts) / len(hosts)


def control_master(rig, hosts):
    """Masters are opened a hundred at a time. Their own CPU during the probes is counted."""
    total = 0
    for batch in (hosts[first : first + 100] for first in range(0, len(hosts), 100)):
        path = f"-oControlPath={rig.folder}/m-%h"
        masters = [subprocess.Popen(["ssh", "-F", rig.ssh_config, path, "-MN", host]) for host in batch]
        until(lambda batch=batch: all(Path(f"{rig.folder}/m-{host}").exists() for host in batch))
        before = sum(time.clock_gettime((~master.pid << 3) | 2) for master in masters)
        total += _ssh_each(rig, batch, path)
        total += sum(time.clock_gettime((~master.pid << 3) | 2) for master in masters) - before
        for master in masters:
            master.terminate()
            master.wait()
    return 1000 * total / len(hosts)
