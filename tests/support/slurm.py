"""A real Slurm cluster: two nodes, each with four devices that pose as GPUs."""

import getpass
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import PATH, free_ports, program
from tests.support.waiting import until

INSTALL = "apt-get install slurmctld slurmd slurm-client munge"
AS_ORDINARY_USER = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
CONFIG = """\
ClusterName=rig
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=3
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
ReturnToService=2
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
GresTypes=gpu,shard,mps
{private}
NodeName=gpu1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} Features=fast,ib CPUs=8 RealMemory=1000 Gres=gpu:a100:4{shares[0]}
NodeName=gpu2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} Features=slow,ib CPUs=8 RealMemory=1000 Gres=gpu:a100:4{shares[1]}
PartitionName=gpu Nodes=gpu[1-2] Default=YES State=UP
"""


class Slurm:
    def __init__(self, private=False, shares=False):
        """`private` sets PrivateData=jobs. `shares` gives gpu1 four shards a card, and gpu2 MPS."""
        self._private, self._shares = private, shares
        for name in ("slurmctld", "slurmd", "munged", "sbatch"):
            program(name, INSTALL)
        # munge wants a folder that all can enter, and a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.folder.chmod(0o755)
        self.environment = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.processes = {}

    def start(self):
        folder = self.folder
        for name in ("state", "spool-gpu1", "spool-gpu2", "dev"):
            (folder / name).mkdir()
        for number, device in enumerate(("null", "zero", "full", "urandom")):
            (folder / f"dev/nvidia{number}").symlink_to(f"/dev/{device}")
        (folder / "slurm.conf").write_text(
            CONFIG.format(
                folder=folder,
                user=getpass.getuser(),
                ports=free_ports(3),
                private="PrivateData=jobs" * self._private,
                shares=(",shard:16", ",mps:400") if self._shares else ("", ""),
            )
        )
        (folder / "gres.conf").write_text(
            f"NodeName=gpu[1-2] Name=gpu Type=a100 File={folder}/dev/nvidia[0-3]\n"
            + "NodeName=gpu1 Name=shard Count=16\nNodeName=gpu2 Name=mps Count=400\n" * self._shares
        )
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = (
            f"--{kind}={folder}/munge.{end}"
            for kind, end in (
                ("key-file", "key"),
                ("socket", "sock"),
                ("pid-file", "pid"),
                ("seed-file", "seed"),
            )
        )
        self._spawn("munged", "munged", "-F", *files)
        until((folder / "munge.sock").exists, "munged")
        self.start_controller()
        for node in ("gpu1", "gpu2"):
            self._spawn(node, "slurmd", "-D", "-N", node)
        until(
            lambda: self.run("sinfo", "-hN", "-o", "%t").split() == ["idle"] * 2,
            (folder / "gpu1.log").read_text,
        )

    def start_controller(self):
        self._spawn("controller", "slurmctld", "-D")
        until(lambda: "UP" in self.run("scontrol", "ping"), (self.folder / "controller.log").read_text)

    def end(self, name):
        process = self.processes.pop(name)
        process.terminate()
        process.wait()

    def run(self, *argv):
        variables = {"PATH": PATH, **self.environment}
        return subprocess.run(argv, env=variables, cwd=self.folder, capture_output=True, text=True).stdout

    def submit(self, name, *options, script="", ordinary=False):
        return self.run(
            *AS_ORDINARY_USER * ordinary,
            "sbatch",
            "--parsable",
            "-J",
            name,
            *options,
            "--wrap",
            f"{script}\nexec sleep 600",
        ).strip()

    def until_running(self, number):
        until(
            lambda: len(self.run("squeue", "-h", "-t", "R", "-o", "%A").split()) == number,
            lambda: self.run("squeue"),
        )

    def stop(self):
        if "munged" in self.processes and "controller" not in self.processes:
            self.start_controller()
        self.run("scancel", "--partition=gpu")
        until(lambda: not self.run("squeue", "-h"), "the jobs to end")
        for name in sorted(self.processes, key=lambda name: name == "munged"):
            self.end(name)
        shutil.rmtree(self.folder)

    def _spawn(self, name, *argv):
        with (self.folder / f"{name}.log").open("ab") as log:
            variables = {"PATH": PATH, **self.environment}
            self.processes[name] = subprocess.Popen(argv, env=variables, stdout=log, stderr=log)
