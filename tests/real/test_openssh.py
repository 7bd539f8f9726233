import subprocess

import pytest

from tests.support.sampling import endpoint, on, probe, sweep
from tests.support.servers import program


async def test_banners_and_login_scripts_are_not_data(sshd, pool):
    (sshd.folder / "banner").write_text("0, 0, 0\n")
    machine = sshd.add("a", 42, settings=f"Banner {sshd.folder}/banner")
    (machine.folder / ".bashrc").write_text('echo "0, GPU-x, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, x"\n')
    sshd.start()
    assert [await probe(pool, endpoint(sshd, "a")) for _ in range(3)] == [[42]] * 3
    assert sshd.logins() == 1


async def test_nothing_is_forwarded_and_no_terminal_is_asked_for(sshd, pool, monkeypatch):
    machine = sshd.add("a", 1)
    machine.instead('echo "$SSH_TTY$SSH_AUTH_SOCK$DISPLAY" >"$MACHINE/seen"')
    sshd.start()
    with sshd.config_file.open("a") as config:
        config.write(" ForwardAgent yes\n RequestTTY force\n ForwardX11Trusted yes\n RemoteCommand false\n")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(sshd.folder / "agent"))
    assert await probe(pool, endpoint(sshd, "a")) == [1]
    assert (machine.folder / "seen").read_text() == "\n"


async def test_a_bastion_is_logged_in_to_once(sshd, pool):
    for name in ("bastion", "a", "b", "c"):
        sshd.add(name, 5)
    sshd.start()
    samples = await sweep(pool, *(on(endpoint(sshd, name, {"jump": "bastion"})) for name in "abc"))
    assert ([sample.problem for sample in samples], sshd.logins("bastion")) == ([None] * 3, 1)


async def test_a_changed_host_key_is_refused_by_pin_and_by_hashed_known_hosts(sshd, pool):
    sshd.add("pinned", 5)
    sshd.add("listed", 5)
    listed = sshd.folder / "known_hosts"
    listed.write_text(f"[{sshd.addresses['listed']}]:{sshd.port} {(sshd.folder / 'host.pub').read_text()}")
    subprocess.run(["ssh-keygen", "-qHf", listed], check=True, capture_output=True)
    sshd.start()
    hosts = [endpoint(sshd, "pinned"), endpoint(sshd, "listed")]
    assert [await probe(pool, host) for host in hosts] == [[5], [5]]
    sshd.stop()
    sshd.new_key("host")
    sshd.start()
    pinned, known = [await probe(pool, host) for host in hosts]
    assert ("forget-key pinned" in pinned, str(listed) in known, sshd.logins()) == (True, True, 2)


@pytest.mark.parametrize("shell", ["tcsh", "fish"])
async def test_a_login_shell_that_is_not_posix(sshd, pool, shell):
    # sshd hands a command to the account's shell with -c. This does the same, without changing an account.
    path = program(shell, f"apt-get install {shell}")
    machine = sshd.add("a", 42, settings=f'ForceCommand {path} -c "$SSH_ORIGINAL_COMMAND"')
    (machine.folder / ".tcshrc").write_text("echo Welcome, 0, 0\n")
    (machine.folder / "run.log").write_text("[phase=upload]")
    sshd.start()
    [sample] = await sweep(pool, on(endpoint(sshd, "a"), phase_log="~/*.log"))
    assert ([gpu.util for gpu in sample.gpus], sample.logged_phase) == ([42], "upload")


async def test_an_nvidia_smi_that_cannot_be_killed_is_never_joined_by_another(sshd, pool):
    machine = sshd.add("a", 7, settings="MaxSessions 2")
    # In a session of its own it outlives the time limit, as one that is stuck in the driver does.
    machine.instead("""exec setsid -fw sh -c 'until [ -f "$MACHINE/go" ]; do sleep 0.05; done'""")
    sshd.start()
    host = endpoint(sshd, "a", {"timeout": 1.5})
    assert ["stuck" in await probe(pool, host) for _ in range(4)] == [True] * 4
    assert (machine.calls[1:], sshd.logins()) == ([], 1)
    machine.instead(None)
    (machine.folder / "go").touch()
    assert await probe(pool, host) == [7]


async def test_a_key_restricted_to_the_probe_works_and_runs_nothing_else(sshd, pool, daemons):
    machine = sshd.add("a", 42)
    (sshd.folder / "probe").write_text(daemons.command("probe-script").stdout)
    sshd.authorized_keys.write_text(
        f'restrict,command="sh {sshd.folder}/probe" {sshd.authorized_keys.read_text()}'
    )
    (machine.folder / "run.log").write_text("a secret\n[phase=upload] another secret\n")
    sshd.start()
    [sample] = await sweep(pool, on(endpoint(sshd, "a"), phase_log="~/run.log"))
    assert ([gpu.util for gpu in sample.gpus], sample.logged_phase) == ([42], "upload")

    touch = f"touch {machine.folder}/ran"
    tries = [touch, f"$({touch})", f"`{touch}`", f"x;{touch}", f"a[$({touch})]", f"{machine.folder}/run.log"]
    requests = [*tries, *(f"gpu-watchdog\t{bad}\t{bad}\t{bad}" for bad in tries)]
    for verb in ("gpus", "phases", "slurm", "step", "condor"):
        requests += (f"gpu-watchdog\tT\t{verb}\t5" + f"\t:{bad}" * 4 for bad in tries)
    requests += (f"gpu-watchdog\tT\tgpus\t5\t:index\t:1\t:1\t:{bad}" for bad in tries)
    ssh = ["ssh", "-F", sshd.config_file, "-oStrictHostKeyChecking=accept-new", "-oBatchMode=yes", "a", touch]
    done = subprocess.run(ssh, input="\n".join(requests) + "\n", capture_output=True, text=True, timeout=30)
    assert (done.returncode, (machine.folder / "ran").exists(), "secret" in done.stdout) == (0, False, False)
    assert done.stdout.count("\nT end\n") == 6 * len(tries)


async def test_one_refusal_stands_for_all_the_nodes_of_a_cluster(sshd, pool):
    sshd.add("login")
    for name in "abcde":
        sshd.add(name, 0, settings="AuthorizedKeysFile none")
    sshd.start()
    nodes = [on(endpoint(sshd, name, via=endpoint(sshd, "login"))) for name in "abcde"]
    for _ in range(2):
        assert {sample.barrier.name for sample in await sweep(pool, *nodes)} == {"login"}
        pool.close_unused([])
    assert sshd.log.read_text().count("Failed publickey") == 1
