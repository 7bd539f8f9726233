"""One real sshd that answers on all of 127/8, and a way to watch the real daemon sweep it.

It listens on every address, so it runs only inside a network namespace that has nothing but loopback.
"""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
from pathlib import Path

from tests.support.servers import listening
from tests.support.waiting import until
from watchdog.demo.world import COMMAND, toml
from watchdog.probe.nvidia_smi import ALL_FIELDS

PORT = 2222
QUERY = f"nvidia-smi --query-gpu={','.join(ALL_FIELDS)} --format=csv,noheader,nounits"
# Eight GPUs with figures that differ from call to call. The third part of the address picks the behaviour.
NVIDIA_SMI = """#!/bin/sh
address=${SSH_CONNECTION#* * }; address=${address% *}; n=$(($$ % 97))
case $address in
127.9.*) exec sleep 600 ;;
*0) util=0 ;;
*) util=$((80 + n % 20)) ;;
esac
case $1 in --query-compute-apps*) echo "GPU-$address-0, 61000, /usr/bin/python3"; exit ;; esac
rows=
for i in 0 1 2 3 4 5 6 7; do
    rows="$rows$i, GPU-5d1c8f0e-7b3a-4c2d-9e6f-$address-$i, 00000000:1$i:00.0, $util, $((util / 2)), $((61000 + n * i)), $((110 + 5 * util + i)).$n, 700.00, 0, Disabled, P0, 4$i, 0, 0, 0, 0, NVIDIA H100 80GB HBM3
"
done
printf %s "$rows"
"""


def addresses(number, net=1):
    return [f"127.{net}.{n // 200}.{n % 200 + 1}" for n in range(number)]


class Rig:
    def __init__(self, folder):
        assert [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))] == [], (
            "use `make bench`"
        )
        self.folder = folder
        self.ssh_config = folder / "ssh_config"
        (folder / "bin").mkdir()
        (folder / "bin/nvidia-smi").write_text(NVIDIA_SMI)
        (folder / "bin/nvidia-smi").chmod(0o755)
        for key in ("host", "client"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"[127.*]:{PORT} {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 0.0.0.0:{PORT}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/client.pub\nPidFile none\n"
            f"StrictModes no\nUsePAM no\nMaxStartups 500\nSetEnv PATH={folder}/bin:/usr/bin:/bin HOME={folder}\n"
        )
        self.ssh_config.write_text(
            f"Port {PORT}\nIdentityFile {folder}/client\nIdentitiesOnly yes\nBatchMode yes\n"
            f"UserKnownHostsFile {folder}/known_hosts\nKexAlgorithms curve25519-sha256\n"
        )
        Path("/run/sshd").mkdir(exist_ok=True)
        # With -r, the logins share most of their memory.
        self.sshd = subprocess.Popen(
            ["/usr/sbin/sshd", "-Dr", "-f", folder / "sshd_config", "-E", os.devnull]
        )
        # Real hosts do not take turns with the daemon on its core, or empty its caches.
        self.core, *others = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(self.sshd.pid, others or [self.core])
        until(lambda: listening("127.0.0.1", PORT))
        self._runs = 0

    @contextlib.contextmanager
    def on_one_core(self):
        """Holds this thread, and what it starts, to the core that the hosts leave free."""
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [self.core])
        try:
            yield
        finally:
            os.sched_setaffinity(0, cores)

    def daemon(self, hosts, every, *, command=COMMAND, **keys):
        self._runs += 1
        return Daemon(self, self.folder / f"run-{self._runs}", hosts, every, keys, command)


class Daemon:
    def __init__(self, rig, folder, hosts, every, keys, command=COMMAND):
        folder.mkdir()
        self.config, self.state = folder / "config.toml", folder / "state"
        self._keys = {
            "state_dir": self.state,
            "sample_every": f"{every}s",
            "ssh": {"config_file": rig.ssh_config},
        } | keys
        self.watch(hosts)
        self.sweeps = []
        """Each one's log line, with the daemon's CPU seconds at that moment."""
        self.process = subprocess.Popen(
            [*command, "run", "--config", self.config], stderr=subprocess.PIPE, env={"HOME": str(folder)}
        )
        threading.Thread(target=self._read_log, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def watch(self, hosts):
        keys = self._keys | (
            {"host": [{"name": host, "usd_per_hour": 20} for host in hosts]} if hosts else {}
        )
        self.config.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))

    def after(self, number, condition=lambda sweep: True):
        """Waits for that many more sweeps of a kind, and returns them."""
        start = len(self.sweeps)
        while len(found := list(filter(condition, self.sweeps[start:]))) < number:
            assert self.process.poll() is None
            time.sleep(0.01)
        return found[:number]

    def megabytes(self, field="VmRSS"):
        return (
            int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
        )

    def _read_log(self):
        clock = (~self.process.pid << 3) | 2  # The process's CPU-time clock, as clock_getcpuclockid gives it.
        for line in self.process.stderr:
            event = json.loads(line) if line.startswith(b"{") else {"event": line, "level": "error"}
            if event["event"] == "sweep":
                self.sweeps.append(event | {"cpu": time.clock_gettime(clock)})
            elif event["level"] == "error":
                print(event)
