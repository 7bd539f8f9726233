from tests.support.daemon import GAP, QUICK


def test_one_daemon_on_three_lanes_alerts_once_per_tier_across_a_restart(world, daemons, sshd, slurm):
    sshd.add("login", environment=slurm.environment)
    sshd.add("gpu1", 0, 0, 97, 0)
    sshd.add("gpu2", 0, 99, 0, 0)
    for name, utilisation in (("idle-vm", 0), ("busy-vm", 90), ("idle-pod", 0), ("busy-pod", 90)):
        sshd.add(name, utilisation, 0)
        if name.endswith("vm"):
            world.gcp.add_vm(name, sshd.addresses[name], "a2-highgpu-2g")
            world.gcp.attributes[name]["eps/phase"] = "upload"
            world.gcp.attributes[name]["hostkeys/ssh-ed25519"] = (
                (sshd.folder / "host.pub").read_text().split()[1]
            )
        else:
            world.runpod.add_pod(name, sshd.port, gpus=2)["ssh"]["direct"]["host"] = sshd.addresses[name]
    sshd.start()
    for number, (name, *options) in enumerate(
        [
            ("idle-job", "-w", "gpu1", "--gres=gpu:2"),
            ("busy-job", "-w", "gpu1", "--gres=gpu:1"),
            ("idle-wide", "-N2", "--gpus-per-node=1"),
        ],
        1,
    ):
        slurm.submit(name, *options, script="echo '[phase=scoring]'")
        slurm.until_running(number)
    idle = ["idle-job", "idle-pod", "idle-vm", "idle-wide"]

    def start(**policy):
        world.configure(
            **QUICK | {"discover_every": "1s"},
            policy={"advisory_after": "2s", **policy},
            ssh={"config_file": sshd.config_file},
            gcp=[world.gcp_table()],
            runpod=[world.runpod_table(ssh={"user": sshd.user})],
            slurm=[{"name": "rig", "login": "login"}],
        )
        daemons.start()

    start()  # Escalations stay far off until the restart, however slow the machine is.
    daemons.until_messages(4)
    daemons.stop()
    before = daemons.fleet()
    assert [sshd.logins(name) for name in sshd.machines] == [1] * 7
    start(escalation_after="3s", backstop_after="4s")
    daemons.until_messages(8)
    daemons.sweeps(20)
    daemons.stop()

    messages = [each for each in world.telegram.messages if each.kind != GAP]
    sent = sorted((m.text.split()[1].rstrip(":"), m.kind, m.loud) for m in messages)
    assert sent == [
        (name, f"gpu-idle-{tier}", loud)
        for name in idle
        for tier, loud in (("advisory", False), ("escalation", True))
    ]
    after = daemons.fleet()
    assert all(
        after[name]["gpu_idle_since_epoch"] == before[name]["gpu_idle_since_epoch"] > 0 for name in idle
    )
    assert {name: row["state"] for name, row in after.items() if name not in idle} == dict.fromkeys(
        ("busy-vm", "busy-pod", "busy-job"), "busy"
    )
    assert (after["idle-job"]["gpu_idle_escalated_phases"], after["busy-job"]["gpu_util"]) == (
        ["scoring"],
        [97],
    )
