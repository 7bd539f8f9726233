import json
import time

import pytest

from tests.support.daemon import QUICK
from watchdog.demo.gcp import timestamp
from watchdog.lanes.gcp.run_log import scrubbed

RUNS = "gs://results/runs"
LOG = "x" * 50_000 + "\nexport HF_TOKEN=hunter2hunter2\n<module> ModuleNotFoundError: No module named 'cv2'\n"


def launch(world, name, machine_type="n1-standard-8", **more):
    items = [
        {"key": "startup-script", "value": "start-up-secret"},
        {"key": "benchmark-run-prefix", "value": f"{RUNS}/{name}/"},
    ]
    return world.gcp.add_vm(name, name, machine_type, metadata={"items": items}, **more)


def start(world, daemons, policy=None, **table):
    world.configure(**QUICK, policy=policy, gcp=[world.gcp_table(**table)])
    daemons.start()
    listings(world, daemons, 2)


def listings(world, daemons, number):
    def so_far():
        with world.gcp.lock:
            return sum("aggregated" in request.path for request in world.gcp.requests)

    goal = so_far() + number
    daemons.until(lambda: so_far() >= goal)


def triage(daemons, target):
    return json.loads(daemons.command("triage", target, "--json").stdout)


@pytest.mark.parametrize(
    ("files", "status", "kind", "loud", "said"),
    [
        (
            {"DONE": "", "exit_code.txt": "0\n", "results/a.json": ""},
            "STOPPING",
            "run-done",
            False,
            [f"Results: {RUNS}/a/results/", "wait before"],
        ),
        (
            {"FAILED": "", "exit_code.txt": "3\n", "vm.log": LOG},
            None,
            "run-failed",
            True,
            ["exit code 3", "vm.log", "no partial", "module is missing"],
        ),
        (
            {"exit_code.txt": "137\n", "results/a.json": ""},
            "RUNNING",
            "run-failed",
            True,
            ["exit code 137", "Partial results"],
        ),
        ({"FAILED": "failed with exit code 3\nFri Dec 25 2026\n"}, None, "run-failed", True, ["exit code 3"]),
        ({"exit_code.txt": "0\n"}, None, "run-done", False, ["marker is missing"]),
        ({"vm.log": ""}, None, "run-vanished", True, ["is gone", "spot VM", "time limit", "a failure until"]),
        ({"job.json": ""}, "TERMINATED", "run-vanished", True, ["is halted", "left no log"]),
    ],
)
def test_a_run_that_ends_while_the_daemon_is_down(world, daemons, files, status, kind, loud, said):
    vm = launch(
        world, "a", scheduling={"provisioningModel": "SPOT", "terminationTime": timestamp(time.time())}
    )
    start(world, daemons)
    daemons.stop()
    for name, text in files.items():
        world.gcp.upload(f"{RUNS}/a/{name}", text)
    world.gcp.vms = [vm | {"status": status}] if status else []
    daemons.start()
    [message] = daemons.until_messages(1)
    assert (message.kind, message.loud, [part for part in said if part not in message.text]) == (
        kind,
        loud,
        [],
    )
    daemons.stop()
    start(world, daemons)
    listings(world, daemons, 4)
    assert (daemons.alerts(), triage(daemons, f"{RUNS}/a")["kinds"]) == ([("a", kind)], [kind])
    written = (
        b"".join(path.read_bytes() for path in (daemons.log, *world.state_dir.iterdir()))
        + message.text.encode()
    )
    assert (b"hunter2" in written, b"start-up-secret" in written) == (False, False)


def test_nothing_is_concluded_from_old_markers_a_closed_bucket_or_a_bad_listing(world, daemons):
    launch(world, "a")
    world.gcp.upload(f"{RUNS}/a/DONE", age=7200)
    start(world, daemons, {"unobservable_after": "1s"})
    with world.gcp.lock:
        world.gcp.vms, world.gcp.unreachable = [], {"us-central1-a"}
    listings(world, daemons, 6)
    with world.gcp.lock:
        world.gcp.unreachable, world.gcp.forbidden_buckets = set(), {"results"}
    assert "storage.objectViewer" in daemons.until_messages(1)[0].text
    assert (daemons.alerts(), daemons.command("triage", f"{RUNS}/a").returncode) == (
        [("a", "gpu-unobservable")],
        1,
    )
    world.gcp.forbidden_buckets = set()
    daemons.until(lambda: ("a", "run-vanished") in daemons.alerts())


def test_a_run_file_own_names_own_hints_and_the_log_by_opt_in(world, daemons):
    file = world.folder / "out/x/gcp_last_run.json"
    file.parent.mkdir(parents=True)
    file.write_text(
        json.dumps(
            {
                "run_prefix": f"{RUNS}/a",
                "instance_name": "a",
                "zone": "us-central1-a",
                "project": world.gcp.project,
            }
        )
    )
    world.gcp.upload(f"{RUNS}/a/_ERROR")
    world.gcp.upload(f"{RUNS}/a/vm.log", LOG)
    hints = [{"text": "CV2", "hint": "Install OpenCV."}]
    start(
        world,
        daemons,
        run_files="out/**/gcp_last_run.json",
        failed_marker="_ERROR",
        send_log_tail=True,
        hints=hints,
    )
    text = daemons.until_messages(1)[0].text
    assert ("Install OpenCV." in text, "HF_TOKEN=[hidden]\n│ <module>" in text) == (True, True)
    assert "HF_TOKEN=hunter2" in daemons.command("triage", file.parent).stdout


@pytest.mark.parametrize(
    "line",
    [
        "Authorization: Bearer hunter2",
        "wandb login --key hunter2",
        "https://me:hunter2@host/",
        '"password": "hunter2"',
        "hf_hunter2hunter2",
        "DB_PASS=hunter2",
        "curl -u bob:hunter2",
        "https://hunter2@git/x",
        "Authorization: Token hunter2",
        "PASSWORD='a hunter2'",
        "hunter2" * 6,
    ],
)
def test_what_looks_like_a_secret_is_hidden(line):
    assert "hunter2" not in scrubbed([line])[0]


@pytest.mark.parametrize("sign", ["marker", "phase"])
def test_a_lingering_vm_is_loud_in_place_of_the_idle_tiers(world, daemons, sign):
    world.network.add("a", 0)
    world.network.add("busy", 90)
    launch(world, "a", "g2-standard-4")
    world.gcp.add_vm("busy", "busy", "g2-standard-4")
    world.gcp.attributes["busy"]["eps/phase"] = "done"
    if sign == "marker":
        world.gcp.upload(f"{RUNS}/a/DONE")
    else:
        world.gcp.attributes["a"]["eps/phase"] = "failed"
    start(world, daemons, {"linger_after": "3s", "advisory_after": "1500ms"})
    message = daemons.told("run-lingering")
    assert (message.kind, message.loud, "$0.71/h" in message.text) == ("run-lingering", True, True)
    assert triage(daemons, "a")["kinds"] == ["run-done", "run-lingering"] * (sign == "marker")
    world.gcp.vms[0]["status"] = "STOPPING"
    daemons.until(lambda: ("a", "resolved") in daemons.alerts())
    assert [alert for alert in daemons.alerts() if alert[1] != "run-done"] == [
        ("a", "run-lingering"),
        ("a", "resolved"),
    ]


def test_a_vm_stuck_stopping_and_the_quota_that_it_fills(world, daemons):
    launch(world, "a", "g2-standard-8", status="STOPPING")
    world.gcp.quotas["global"]["GPUS_ALL_REGIONS"] = (1, 1)
    world.gcp.quotas["us-central1"]["NVIDIA_L4_GPUS"] = (1, 8)
    start(world, daemons, {"linger_after": "1s"})
    stuck, full = daemons.until_messages(2)
    assert (stuck.kind, "1×L4 and 8 vCPUs" in stuck.text) == ("vm-stuck-stopping", True)
    assert (full.kind, full.loud, "GPUS_ALL_REGIONS is full" in full.text, "• a: 1, stuck" in full.text) == (
        "quota-exhausted",
        False,
        True,
        True,
    )
    world.gcp.upload(f"{RUNS}/a/DONE")
    world.gcp.vms = []
    daemons.until(lambda: [kind for _, kind in daemons.alerts()].count("resolved") == 2)


@pytest.fixture
def quota(world, daemons):
    world.network.add("idler", 0)
    world.network.add("wide", *[90] * 8)
    world.gcp.add_vm("idler", "idler", "g2-standard-4")
    world.gcp.add_vm("wide", "wide")
    world.gcp.add_vm("going", "going", "g2-standard-8", status="STOPPING")
    world.gcp.add_vm("off", "off", status="TERMINATED")
    world.gcp.quotas["global"] = {"GPUS_ALL_REGIONS": (10, 32), "CPUS_ALL_REGIONS": (220, 512)}
    world.gcp.quotas["us-central1"] = {
        "NVIDIA_L4_GPUS": (2, 2),
        "NVIDIA_A100_GPUS": (0, 8),
        "A2_CPUS": (0, 96),
        "SSD_TOTAL_GB": (1, 2),
    }
    world.configure(gcp=[world.gcp_table()])

    def quota(machine_type=None):
        done = daemons.command(
            "quota", *(["--machine-type", machine_type, "--zone", "us-central1-a"] if machine_type else [])
        )
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    return quota


def test_who_holds_each_quota(quota):
    _, shown = quota()
    assert "us-central1 NVIDIA_L4_GPUS 2 2 idler (1, idle), going (1, STOPPING)" in shown
    assert ("NVIDIA_H100_GPUS unknown unknown wide (8)" in shown, "off" in shown, "SSD" in shown) == (
        True,
        False,
        False,
    )


def test_whether_one_more_fits(world, quota):
    for name, status, said in (
        ("a2-highgpu-2g", 0, "TERMINATE maintenance policy and a CUDA image. One more fits the quotas."),
        ("g2-standard-4", 1, "does not fit: it needs 1 of NVIDIA_L4_GPUS"),
        ("a3-highgpu-8g", 0, "the quotas that are known"),
        ("g2-standard-6", 1, "The nearest there: g2-standard-"),
    ):
        code, shown = quota(name)
        assert (code, said in shown) == (status, True), shown
    world.gcp.quotas["global"]["GPUS_ALL_REGIONS"] = (0, 0)
    assert "no other zone will help" in quota("a2-highgpu-2g")[1]


def test_a_traceback_stays_readable():
    lines = ['File "/home/ml/projects/benchmark2/transforms/geometric/resize.py"', "KeyError: 'label'"]
    assert scrubbed(lines) == lines


def test_a_preempted_vm_that_is_started_again_is_followed_again(world, daemons):
    vm = launch(world, "a", status="TERMINATED")
    start(world, daemons)
    daemons.told("run-vanished")
    vm |= {"lastStartTimestamp": timestamp(time.time()), "status": "RUNNING"}
    world.gcp.upload(f"{RUNS}/a/DONE")
    assert daemons.told("run-done")


def test_triage_of_a_mistyped_prefix_is_unknown(world, daemons):
    world.configure(gcp=[world.gcp_table()])
    assert triage(daemons, f"{RUNS}/typo")["outcome"] == "unknown"


def test_a_vm_with_no_gpus_and_only_an_exit_code_lingers_and_can_be_snoozed(world, daemons):
    launch(world, "a", "e2-standard-8")
    world.gcp.upload(f"{RUNS}/a/exit_code.txt", "0\n")
    start(world, daemons, {"linger_after": "1s"})
    assert "price is not known" in daemons.told("run-lingering").text
    assert (daemons.alerts(), triage(daemons, "a")["kinds"]) == ([("a", "run-lingering")], ["run-lingering"])
    assert (
        "is snoozed" in daemons.command("snooze", "a", "1h").stdout,
        "has no GPUs" in daemons.command("explain", "a").stderr,
    ) == (True, True)


def test_a_busy_vm_past_its_marker_is_said_to_be_busy_and_explain_knows_what_is_next(world, daemons):
    world.network.add("a", 99, 99)
    launch(world, "a", "a2-highgpu-2g")
    start(world, daemons, {"linger_after": "1s"})
    daemons.until_state("a", "busy")
    world.gcp.upload(f"{RUNS}/a/DONE")
    assert "Its GPUs are working" in daemons.told("run-lingering").text
    said = daemons.command("explain", "a").stdout
    assert (
        "run-lingering (loud) in 1 h 59 min" in said or "run-lingering (loud) in 2 h" in said,
        "linger_after = 1 s" in said,
    ) == (True, True)


def test_triage_names_what_it_ignored_and_takes_no_parent_folder_for_a_run(world, daemons):
    launch(world, "a", status="TERMINATED")
    for name in ("DONE", "vm.log"):
        world.gcp.upload(f"{RUNS}/a/{name}", age=7200)
    world.configure(gcp=[world.gcp_table()])
    assert triage(daemons, "a")["notes"][-1] == "Ignored, as from before its last start: DONE, vm.log."
    assert triage(daemons, RUNS)["outcome"] == "unknown"


def test_a_password_after_a_login_flag_is_hidden():
    assert scrubbed(["+ docker login -u ml -p S3cr3tPw host", "mkdir -p out"]) == [
        "+ docker login -u ml -p [hidden] host",
        "mkdir -p out",
    ]


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("hf login --token hf_abcdefghij && mkdir -p out", "hf login --token [hidden] && mkdir -p out"),
        (f"wandb login {'0a' * 20}; mkdir -p out", "wandb login [hidden]; mkdir -p out"),
        ("mysql --password=hunter2 -h db -p hunter3", "mysql --password=[hidden] -h db -p [hidden]"),
    ],
)
def test_one_secret_does_not_shelter_another(line, shown):
    assert scrubbed([line]) == [shown]
