import subprocess

from tests.support.sampling import endpoint, on, probe, sweep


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
