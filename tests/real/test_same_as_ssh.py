"""If `ssh box` works, we reach the same machine; and a host key that it refuses as changed or revoked, we refuse.

Each case is run through the real ssh and through our client, against one real sshd. Nothing here needs DNS.
"""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pins import MemoryPins
from tests.support.sampling import probe
from tests.support.sshd import Sshd
from tests.support.waiting import until
from watchdog.model import Endpoint, SshOptions
from watchdog.transport import ssh_keywords
from watchdog.transport.pool import Pool

pytestmark = pytest.mark.xdist_group("same-as-ssh")

# What each machine's one GPU reads.
MACHINES = {"A": 11, "B": 22, "C": 33, "bastion": 44}
RELAY = f"""#!{sys.executable} -S
import os, select, socket, sys
peer = socket.create_connection((sys.argv[1], int(sys.argv[2]))).detach()
while True:
    source = select.select([0, peer], [], [])[0][0]
    os.write(1 if source else peer, os.read(source, 65536) or sys.exit())
"""
PASS_SOCKET = """
import socket, sys
peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
socket.send_fds(socket.socket(fileno=1), [b"0"], [peer.fileno()])
"""
# Each case's own lines come first, and so win.
LAST_LINES = (
    "Host *\n Port {port}\n UserKnownHostsFile {home}/known_hosts\n StrictHostKeyChecking accept-new\n"
)
KEY = "Host *\n IdentityFile {keys}/client\n"


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *map(str, arguments)], check=True, capture_output=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The values that a case can name. The host has three keys and a certificate, and trusts a user authority."""
    server = Sshd(tmp_path_factory.mktemp("same") / "sshd")
    keys = server.folder
    for name, load in MACHINES.items():
        server.add(name, load)
    for name in ("other", "ca", "other_ca", "signed", *(f"wrong{n}" for n in range(7))):
        server.new_key(name)
    for name, kind in {"host_rsa": "rsa", "host_ecdsa": "ecdsa", "rsa": "rsa", "signed_rsa": "rsa"}.items():
        keygen("-t", kind, *(("-b", 2048) if kind == "rsa" else ()), "-N", "", "-f", keys / name)
    keygen("-s", keys / "ca", "-h", "-I", "host", "-z", 7, "-n", "127.0.0.11,a.lab", keys / "host.pub")
    for name in ("signed", "signed_rsa"):
        keygen("-s", keys / "ca", "-I", "user", "-n", server.user, keys / f"{name}.pub")
    (keys / "signed_rsa-cert.pub").rename(keys / "certificate")
    for name, source, form in (("locked", "client", ()), ("locked_pem", "rsa", ("-m", "PEM"))):
        shutil.copy(keys / source, keys / name)
        keygen("-p", "-a", 1, *form, "-N", "a passphrase", "-f", keys / name)
    server.authorized_keys.write_text((keys / "client.pub").read_text() + (keys / "rsa.pub").read_text())
    (keys / "relay").write_text(RELAY)
    (keys / "relay").chmod(0o755)
    (keys / "pass.py").write_text(PASS_SOCKET)
    (keys / "serial").write_text("serial: 7\n")
    keygen("-k", "-f", keys / "krl_host", keys / "host.pub")
    keygen("-k", "-f", keys / "krl_other", keys / "other.pub")
    keygen("-k", "-f", keys / "krl_serial", "-s", keys / "ca.pub", keys / "serial")
    server.start(
        f"HostKey {keys}/host_rsa\nHostKey {keys}/host_ecdsa\nHostCertificate {keys}/host-cert.pub\n"
        f"TrustedUserCAKeys {keys}/ca.pub"
    )
    public = {file.stem: " ".join(file.read_text().split()[:2]) for file in keys.glob("*.pub")}
    yield {
        **public,
        **server.addresses,
        "port": server.port,
        "keys": keys,
        "me": server.user,
        "python": sys.executable,
        "at_A": f"[{server.addresses['A']}]:{server.port}",
        "server": server,
    }
    server.stop()


class Trial:
    """One user's home, with an ssh config in it."""

    def __init__(self, site, home):
        self.values, self.home, self.config = site | {"home": home}, home, home / "config"

    def write(self, config, files=()):
        for name, text in {"config": f"{config}\n{LAST_LINES}", **dict(files)}.items():
            file = self.home / name.format(**self.values)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text.read_text() if isinstance(text, Path) else text.format(**self.values) + "\n")
            file.chmod(0o700)

    async def ours(self, target="box", **options):
        pool = Pool(MemoryPins(), 0)
        try:
            return await probe(
                pool, Endpoint(target, target, SshOptions(config_file=str(self.config), **options))
            )
        finally:
            pool.close()

    def ssh(self, target="box", *options):
        """What the machine that ssh reaches reads, or else ssh's complaint. Ask it last: it adds to known_hosts."""
        quick = ("-oBatchMode=yes", "-oKexAlgorithms=curve25519-sha256", "-oUpdateHostKeys=no")
        argv = ["ssh", "-F", self.config, *quick, *options, target, "basename $MACHINE"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=20)
        return done.stderr if done.returncode else [MACHINES[done.stdout.strip()]]


@pytest.fixture
def trial(site, tmp_path):
    return Trial(site, tmp_path)


@pytest.fixture
def agent(site, tmp_path_factory, monkeypatch):
    """Starts a real ssh-agent, and returns a way to add keys to it."""
    socket = tmp_path_factory.mktemp("a") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as process:
        until(socket.exists)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        yield lambda *names: subprocess.run(["ssh-add", "-q", *map(str, names)], cwd=site["keys"], check=True)
        process.terminate()


BOX = "Host box\n HostName {A}\n"
ELSE_B = "Host *\n HostName {B}\n"
TO_A = {
    "tokens in Match exec": 'Match exec "echo %n | grep -q box"\n HostName {A}\n' + ELSE_B,
    "Match exec that talks": 'Match exec "echo hostname {B}; echo hostname {B} >&2"\n HostName {A}',
    "Include in order": "Include {home}/conf.d/*.conf",
    "a comma in Host": "Host old,box\n HostName {B}\n" + BOX,
    "case in Host": "Host BOX\n HostName {B}\n" + BOX,
    "Match final": "Match final\n HostName {B}\n" + BOX,
    "Match host=": "Match host=box\n HostName {A}\n" + ELSE_B,
    "a comment": "Host box\n HostName {A} # rack 3",
    "ProxyCommand": "Host box\n HostName {B}\n ProxyCommand {keys}/relay {A} %p",
    "ProxyCommand=": BOX + " ProxyCommand={keys}/relay %h %p",
    "ProxyCommand for a shell": BOX + " ProxyCommand ~/relay $(echo %h) '%p' 2>/dev/null # 100%%",
    "ProxyCommand tokens": BOX + " ProxyCommand sh -c 'test %n-%r = box-{me} && {keys}/relay %h %p'",
    "ProxyUseFdpass": BOX + " ProxyUseFdpass yes\n ProxyCommand {python} -S {keys}/pass.py %h %p",
    "ProxyCommand first": "Host box\n HostName {B}\n ProxyCommand {keys}/relay {A} %p\nHost b*\n ProxyJump {C}",
    "ProxyCommand none": BOX + " ProxyCommand none\nHost b*\n ProxyJump 127.0.0.1:1",
    "ProxyJump first": BOX + " ProxyJump {bastion}\nHost b*\n ProxyCommand {keys}/relay {B} %p",
    "ProxyJump none": BOX + " ProxyJump none\nHost b*\n ProxyJump 127.0.0.1:1",
    "two jumps": BOX + " ProxyJump ssh://{me}@{bastion}:{port}\nHost {bastion}\n ProxyJump {C},{B}:{port}",
    "ProxyJump tokens": BOX + " ProxyJump %r@%n-gate\nHost box-gate\n HostName {bastion}",
    "ConnectTimeout none": BOX + " ConnectTimeout none",
    "ConnectTimeout with a unit": BOX + " ConnectTimeout 1m",
    "unbound": BOX + " PubkeyAuthentication unbound",
    "a missing certificate": BOX + " CertificateFile {home}/gone",
    "PKCS11Provider": BOX + " PKCS11Provider {home}/gone.so",
    "a dead agent": BOX + " IdentityAgent {home}/gone",
    "algorithms": BOX
    + " Ciphers aes192-ctr\n MACs hmac-sha2-512\n HostKeyAlgorithms -*ed25519*\n KexAlgorithms ^ecdh-sha2-nistp256",
    "addresses": BOX + " AddressFamily inet\n BindAddress 127.0.0.99\n Compression yes",
    "no known_hosts": BOX + " UserKnownHostsFile /dev/null\n GlobalKnownHostsFile none",
}


@pytest.mark.parametrize("case", TO_A)
async def test_a_config_leads_to_the_machine_that_ssh_reaches(trial, case):
    included = {f"conf.d/{n}.conf": BOX if n == 10 else ELSE_B for n in (30, 10, 20, 40)}
    trial.write(f"{TO_A[case]}\n{KEY}", included | {"relay": trial.values["keys"] / "relay"})
    assert (await trial.ours(), trial.ssh()) == ([11], [11])


def generated(seed):
    """Returns a config of blocks that compete for one host, its included files, and the name to ask for."""
    chance, files = random.Random(seed), {}

    def line(keyword, value):
        keyword = chance.choice([keyword, keyword.lower(), keyword.upper()])
        if keyword.lower() in ("hostname", "user", "hostkeyalias"):
            value = chance.choice(["{}", '"{}"', "{} # a remark"]).format(value)
        return (
            chance.choice(["", " ", "\t"]) + keyword + chance.choice([" ", "=", " = ", "\t"]) + value + "\n"
        )

    def setting(depth):
        machine = chance.choice(["{A}", "{B}", "{C}"])
        if depth < 2 and chance.random() < 0.15:
            folder = f"d{chance.getrandbits(32)}"
            files.update({f"{folder}/{name}.conf": blocks(depth + 1) for name in chance.sample("aZ19_", 2)})
            return line("Include", f"{{home}}/{folder}/*.conf")
        choices = [
            *[("HostName", machine)] * 4,
            ("ProxyCommand", chance.choice(["none", f"{{keys}}/relay {machine} %p", "{keys}/relay %h %p"])),
            ("ProxyJump", chance.choice(["none", "gate", "{me}@gate:{port}"])),
            ("HostKeyAlias", chance.choice(["Lab-1", "lab-2", "stale"])),
            ("User", "{me}"),
            ("IdentityFile", chance.choice(["{keys}/locked", "{home}/gone-%k", "{keys}/wrong0"])),
            ("IdentitiesOnly", chance.choice(["yes", "no"])),
        ]
        return line(*chance.choice(choices))

    def header():
        patterns = ["box", "BOX", "b?x", "*", "!box", "old,box", "b*", "other", "127.0.0.1?", "Box"]
        conditions = [
            "all", "final", "canonical", "host box", "host=b*,!box", "host 127.0.0.11,127.0.0.12", "originalhost box",
            "!originalhost BOX", "user {me}", "localuser nobody", 'exec "test %h = box"', "!exec false",
            "final host 127.0.0.13",
        ]  # fmt: skip
        if chance.random() < 0.5:
            return line("Host", " ".join(chance.sample(patterns, chance.randint(1, 2))))
        return line("Match", chance.choice(conditions))

    def blocks(depth):
        count = chance.randint(1, 2) if depth else chance.randint(3, 7)
        return "".join(
            header() + "".join(setting(depth) for _ in range(chance.randint(1, 2))) for _ in range(count)
        )

    gate = "Host gate\n HostName {bastion}\n ProxyCommand none\n HostKeyAlias gate\n"
    config = gate + blocks(0) + "Host *\n HostName {A}\n" + KEY
    return (
        config,
        files | {"known_hosts": "lab-1 {host_ecdsa}\nstale {other}"},
        chance.choice(["box", "box", "BOX"]),
    )


async def test_generated_configs(site, tmp_path):
    """Set CONFIGS for more of them."""
    outcomes = set()
    for seed in range(int(os.environ.get("CONFIGS", 30))):
        config, files, target = generated(seed)
        trial = Trial(site, tmp_path / str(seed))
        trial.write(config, files)
        ours, theirs = await trial.ours(target), trial.ssh(target)
        story = f"seed {seed}: ssh {target}\n{trial.config.read_text()}"
        if isinstance(theirs, list):
            assert ours == theirs, story
        else:
            assert ("HAS CHANGED" in theirs, "has changed" in ours) == (True, True), f"{story}{theirs}{ours}"
        outcomes.add(theirs[0] if isinstance(theirs, list) else "refused")
    assert outcomes == {11, 22, 33, "refused"}


COMMAND = " KnownHostsCommand {home}/command %I %H %t %K\n"
STRICT = " StrictHostKeyChecking yes\n"
# The config's lines, known_hosts, and our words for the refusal.
HOST_KEYS = {
    "listed": (STRICT, "{at_A} {host}", None),
    "another type listed": (STRICT, "{at_A} {host_rsa}", None),
    "one of two listed": (STRICT, "{at_A} {other}\n{at_A} {host}", None),
    "changed": ("", "{at_A} {other}", "has changed"),
    "changed, with an accent in the comment": ("", "{at_A} {other} Zoë's", "has changed"),
    "changed, under a pattern": ("", "[127.0.0.1?]:*,!other {other}", "has changed"),
    "changed, under an alias with a slash": (" HostKeyAlias lab/box\n", "lab/box {other}", "has changed"),
    "changed, beside a name with a slash": ("", "lab/old,{at_A} {other}", "has changed"),
    "changed, to that of a line that ends in a comma": (" HostKeyAlgorithms ssh-ed25519\n", "{at_A} {other}\nold, {host}", "has changed"),
    "another host's line ends in a comma": ("", "old, {other}", None),
    "a network is no name": (" HostKeyAlias 127.0.0.11\n", "127.0.0.0/8 {other}", None),
    "lines that do not count": ("", "#old,{at_A} {other}\n@new {at_A} {other}\n{at_A} ssh-rsa AAAA\n{at_A}\n|1|x {other}", None),
    "revoked, under an alias with a slash": (" HostKeyAlias lab/box\n", "@revoked lab/* {host}", "is revoked in"),
    "an alias on any port": (" HostKeyAlias Lab-1\n", "LAB-1 {other}", "has changed"),
    "an alias has no port": (STRICT + " HostKeyAlias lab-1\n", "[lab-1]:{port} {other}\nlab-1 {host}", None),
    "port 22 vouches": (STRICT, "{A} {host}", None),
    "port 22 does not overrule": (" GlobalKnownHostsFile {home}/stale\n HostKeyAlgorithms ssh-ed25519\n", "{A} {host}", "has changed"),
    "a file with tokens": (" UserKnownHostsFile {home}/gone ${{HOME}}/%n-hosts\n", "", "box-hosts"),
    "a file with a space": (' UserKnownHostsFile "{home}/my hosts" {home}/gone\n', "", "my hosts"),
    "revoked": ("", "{at_A} {host}\n@revoked * {host}", "is revoked in"),
    "revoked, and not listed": ("", "@revoked {at_A} {host}", "is revoked in"),
    "RevokedHostKeys": (" RevokedHostKeys {keys}/host.pub\n", "{at_A} {host}", "is revoked in"),
    "RevokedHostKeys, another": (" RevokedHostKeys {keys}/other.pub\n", "", None),
    "RevokedHostKeys, missing": (" RevokedHostKeys {home}/gone\n", "", "it is missing"),
    "RevokedHostKeys, not keys": (" RevokedHostKeys {home}/config\n", "", "not a public key"),
    "a KRL": (" RevokedHostKeys {keys}/krl_host\n", "{at_A} {host}", "is revoked in"),
    "a KRL, another": (" RevokedHostKeys {keys}/krl_other\n", "{at_A} {host}", None),
    "a KRL by serial": (" RevokedHostKeys {keys}/krl_serial\n", "@cert-authority * {ca}", "is revoked in"),
    "certified": (STRICT, "@cert-authority * {ca}", None),
    "certified under its alias": (STRICT + " HostKeyAlias a.lab\n", "@cert-authority *.lab {ca}", None),
    "certified, with a stale line": (STRICT, "@cert-authority * {ca}\n{at_A} {other}", None),
    "certified for another": (STRICT + " HostKeyAlias b\n", "@cert-authority * {ca}", "no valid certificate"),
    "another authority": (STRICT, "@cert-authority * {other_ca}", "no valid certificate"),
    "another authority, new hosts taken": ("", "@cert-authority * {other_ca}", None),
    "another authority, and listed": (STRICT, "@cert-authority * {other_ca}\n{at_A} {host}", None),
    "a revoked authority": ("", "@cert-authority * {ca}\n@revoked * {ca}", "is revoked in"),
    "an authority in RevokedHostKeys": (" RevokedHostKeys {keys}/ca.pub\n", "@cert-authority * {ca}", "is revoked in"),
    "a command lists it": (STRICT + " KnownHostsCommand /bin/echo %H {host_ecdsa}\n", "", None),
    "a command lists another": (" KnownHostsCommand /bin/echo %H {other}\n", "", "KnownHostsCommand"),
    "a command that is told the key": (COMMAND, "", "is revoked in"),
    "a command that fails": (" KnownHostsCommand /bin/false\n", "{at_A} {host}", "KnownHostsCommand failed"),
}  # fmt: skip


@pytest.mark.parametrize("case", HOST_KEYS)
async def test_a_host_key_is_refused_when_ssh_refuses_it(trial, case):
    lines, listed, words = HOST_KEYS[case]
    files = dict.fromkeys(("stale", "box-hosts", "my hosts"), "{at_A} {other}")
    command = '#!/bin/sh\n[ "$1" = ORDER ] || echo "@revoked $2 $3 $4"'
    trial.write(BOX + lines + KEY, files | {"known_hosts": listed, "command": command})
    server = trial.values["server"]
    before = server.logins()
    ours, logins, theirs = await trial.ours(), server.logins() - before, trial.ssh()
    if words:
        assert (words in ours, logins, isinstance(theirs, str)) == (True, 0, True), (ours, theirs)
    else:
        assert (ours, theirs) == ([11], [11])


@pytest.mark.parametrize("key", ["host", "other"])
async def test_names_that_ssh_has_hashed(trial, key):
    trial.write(BOX + STRICT + KEY, {"known_hosts": f"old {{host}}\n{{at_A}} {{{key}}}"})
    keygen("-H", "-f", trial.home / "known_hosts")
    ours, theirs = await trial.ours(), trial.ssh()
    if key == "host":
        assert (ours, theirs) == ([11], [11])
    else:
        assert ("has changed" in ours, "HAS CHANGED" in theirs) == (True, True)


async def test_a_changed_key_is_refused_although_the_config_would_let_ssh_in(trial):
    trial.write(BOX + " StrictHostKeyChecking no\n" + KEY, {"known_hosts": "{at_A} {other}"})
    assert ("has changed" in await trial.ours(), trial.ssh()) == (True, [11])


WRONG = [f"wrong{n}" for n in range(7)]
# The config's lines, and what the agent holds.
CLIENT_KEYS = {
    "tokens": ("IdentityFile ${{HOME}}/%k-%r-%p-%%", []),
    "a locked key first": ("IdentityFile {keys}/locked_pem\nIdentityFile {keys}/client", []),
    "what is no key first": ("IdentityFile {home}/config\nIdentityFile {home}\nIdentityFile {keys}/rsa", []),
    "locked, with no .pub": ("IdentityFile {keys}/locked\nIdentitiesOnly yes", ["wrong0", "client"]),
    "locked, in the old format": ("IdentityFile {keys}/locked_pem", ["rsa"]),
    "only the public half": ("IdentityFile {keys}/client.pub\nIdentitiesOnly yes", [*WRONG, "client"]),
    "the named key before the agent's others": ("IdentityFile {keys}/locked", [*WRONG, "client"]),
    "none of the agent's others": ("IdentityFile {keys}/client\nIdentitiesOnly yes", WRONG),
    "IdentityFile none": ("IdentityFile none", ["client"]),
    "IdentityAgent SSH_AUTH_SOCK": ("IdentityFile none\nIdentityAgent SSH_AUTH_SOCK", ["client"]),
    "IdentityAgent $NAME": ("IdentityFile none\nIdentityAgent $SSH_AUTH_SOCK", ["client"]),
    "IdentityAgent ${NAME}": ("IdentityFile none\nIdentityAgent ${{SSH_AUTH_SOCK}}", ["client"]),
    "IdentityAgent none": ("IdentityFile {keys}/client\nIdentityAgent none", WRONG),
    "a certificate beside its key": ("IdentityFile {keys}/signed", []),
    "CertificateFile": ("IdentityFile {keys}/signed_rsa\nCertificateFile {keys}/certificate", []),
    "CertificateFile, its key in the agent": ("IdentityFile none\nCertificateFile {keys}/certificate", ["signed_rsa"]),
    "a certificate in the agent": ("IdentityFile none", ["signed"]),
    "PubkeyAcceptedAlgorithms": ("IdentityFile {keys}/rsa\nPubkeyAcceptedAlgorithms rsa-sha2-256", []),
}  # fmt: skip


@pytest.mark.parametrize("case", CLIENT_KEYS)
async def test_a_key_that_ssh_uses_without_a_prompt_works(trial, agent, case):
    lines, held = CLIENT_KEYS[case]
    trial.write(BOX + lines, {"box-{me}-{port}-%": trial.values["keys"] / "client"})
    if held:
        agent(*held)
    assert (await trial.ours(), trial.ssh()) == ([11], [11])


async def test_a_key_named_by_the_hash_of_the_connection(trial):
    trial.write(BOX + "IdentityFile {home}/%C\nControlPath %C")
    name = subprocess.check_output(["ssh", "-GT", "-F", trial.config, "box"], text=True).split(
        "controlpath "
    )[1][:40]
    shutil.copy(trial.values["keys"] / "client", trial.home / name)
    assert (await trial.ours(), trial.ssh()) == ([11], [11])


async def test_a_key_that_the_agent_keeps_for_one_destination(trial, agent):
    trial.write(BOX + "IdentityFile none", {"hosts": "box {host}"})
    agent("-H", trial.home / "hosts", "-h", "box", "client")
    trial.write(BOX + "IdentityFile none\nHostKeyAlgorithms ssh-ed25519")
    assert (await trial.ours(), trial.ssh()) == ([11], [11])


@pytest.mark.parametrize(
    ("file", "held"), [("locked", "client"), ("locked_pem", "rsa"), ("locked_pem", "client")]
)
async def test_a_locked_key_file_is_left_to_the_agent(trial, agent, file, held):
    trial.write(BOX + "IdentityFile none")
    key = str(trial.values["keys"] / file)
    assert f"the key {key} cannot be used (it has a passphrase)" in await trial.ours(key_file=key)
    agent(held)
    assert (await trial.ours(key_file=key), trial.ssh("box", "-i", key)) == ([11], [11])


async def test_a_refusal_names_the_key_that_could_not_be_tried(trial):
    trial.write(BOX + "IdentityFile {keys}/locked")
    assert "locked was not tried: it has a passphrase, and ssh-agent does not hold it." in await trial.ours()


async def test_the_user_of_the_target_need_not_be_that_of_the_bastion(trial):
    """The target's user is tried on a bastion that has none of its own, and then the one that ssh would take."""
    trial.write(BOX + " ProxyJump {bastion}\n" + KEY)
    server = trial.values["server"]
    before = server.logins("bastion")
    ours = await trial.ours(user="no-such-user")
    assert (ours.startswith("127.0.0.11:"), server.logins("bastion") - before) == (True, 1), ours


async def test_the_system_wide_config_comes_after_the_one_in_home(trial, monkeypatch):
    system = "Host box\n HostName {B}\nHost site\n HostName {C}\nMatch final\n IdentityFile {keys}/client"
    trial.write("", {".ssh/config": BOX + "Host other", "system": f"{system}\n{LAST_LINES}"})
    monkeypatch.setattr(ssh_keywords, "SYSTEM_CONFIG", str(trial.home / "system"))
    pool = Pool(MemoryPins(), 0)
    assert [await probe(pool, Endpoint(name, name)) for name in ("box", "site")] == [[11], [33]]
    pool.close()
