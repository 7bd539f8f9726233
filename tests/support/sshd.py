"""A real OpenSSH server. Each simulated machine is one of its loopback addresses."""

import contextlib
import getpass
import os
import signal
import subprocess
from pathlib import Path

from tests.support.servers import free_ports, listening, program
from tests.support.standins.machine import Machine
from tests.support.waiting import until

INSTALL = "apt-get install openssh-server openssh-client"


def descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [pid]
    for each in found:
        found += [child for child, parent in parents.items() if parent == each]
    return found[1:]


class Sshd:
    def __init__(self, folder):
        self._sshd, self._keygen = program("sshd", INSTALL), program("ssh-keygen", INSTALL)
        self.folder = folder
        self.config_file, self.key_file = folder / "ssh_config", folder / "client"
        self.authorized_keys, self.log = folder / "authorized_keys", folder / "sshd.log"
        self.machines, self.addresses, self._extras = {}, {}, {}
        [self.port] = free_ports(1)
        self.process = None
        self.user = getpass.getuser()
        folder.mkdir(parents=True)
        self.new_key("client")
        self.new_key("host")
        self.authorized_keys.write_text((folder / "client.pub").read_text())

    def new_key(self, name):
        (self.folder / name).unlink(missing_ok=True)
        subprocess.run([self._keygen, "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)

    def add(self, name, *utilisation, environment=None, settings=""):
        machine = self.machines[name] = Machine(self.folder / name, *utilisation)
        self.addresses[name] = f"127.0.0.{10 + len(self.machines)}"
        variables = " ".join(f'"{k}={v}"' for k, v in (machine.environment | (environment or {})).items())
        self._extras[name] = f"Match LocalAddress {self.addresses[name]}\nSetEnv {variables}\n{settings}\n"
        return machine

    def logins(self, name=None):
        """How many logins succeeded, on one machine or on all."""
        target, count = {}, 0
        for line in self.log.read_text().splitlines():  # In order, since source ports get reused.
            if line.startswith("Connection from "):
                target[line.split()[4]] = line.split()[6]
            elif line.startswith("Accepted publickey"):
                count += name is None or target[line.split()[7]] == self.addresses[name]
        return count

    def start(self, settings=""):
        listen = "".join(f"ListenAddress {address}:{self.port}\n" for address in self.addresses.values())
        (self.folder / "sshd_config").write_text(
            f"{settings}\n{listen}HostKey {self.folder}/host\nAuthorizedKeysFile {self.authorized_keys}\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "PermitUserRC no\nMaxStartups 200\nLogLevel VERBOSE\n" + "".join(self._extras.values())
        )
        self.config_file.write_text(
            "".join(f"Host {name}\n HostName {address}\n" for name, address in self.addresses.items())
            + f"Host *\n Port {self.port}\n IdentityFile {self.key_file}\n IdentitiesOnly yes\n"
            f" UserKnownHostsFile {self.folder}/known_hosts\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.process = subprocess.Popen([self._sshd, "-D", "-f", self.folder / "sshd_config", "-E", self.log])
        until(
            lambda: all(listening(address, self.port) for address in self.addresses.values()),
            self.log.read_text,
        )

    def stop(self):
        """Ends the server and the sessions under it."""
        if self.process and self.process.poll() is None:
            for pid in [self.process.pid, *descendants(self.process.pid)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()
