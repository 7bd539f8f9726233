import json
import os
import re

import pytest

from tests.support.slurm_output import detailed, json_jobs
from watchdog.demo.machine import slurm_job, write_program
from watchdog.errors import WatchdogError
from watchdog.lanes.slurm.job import Job, log_glob
from watchdog.lanes.slurm.notation import expand_hosts, parse_gres
from watchdog.transport import commands
from watchdog.transport.shell import script


@pytest.fixture
def login(world):
    return world.network.add("login").machine


@pytest.fixture
async def cluster(lane, login):
    return await lane(slurm=[{"name": "c", "login": "login", "users": ["ml-team"]}])


def held(workload):
    return {share.endpoint.name: share.indexes for share in workload.access.shares}


@pytest.mark.parametrize(
    ("hostlist", "hosts"),
    [
        ("cn[08-10],a", "cn08 cn09 cn10 a"),
        ("n[7,3-4]", "n7 n3 n4"),
        ("r[0-1]_b[1-2]", "r0_b1 r0_b2 r1_b1 r1_b2"),
        ("", ""),
    ],
)
def test_host_lists(hostlist, hosts):
    assert expand_hosts(hostlist) == hosts.split()


@pytest.mark.parametrize(
    "hostlist", ["n[1-999999999]", "a[1-999]b[1-999]", "n[3-1]", "n[1", "-oProxyCommand", "a b", "n[]"]
)
def test_what_is_no_host_list(hostlist):
    with pytest.raises(WatchdogError):
        expand_hosts(hostlist)


@pytest.mark.parametrize(
    ("detail", "indexes", "gpu_type", "obstacle"),
    [
        ("gpu:1(IDX:3)", (3,), None, False),
        ("gpu:h100:2(IDX:0-1),gpu:h200:3(IDX:2,4-5)", (0, 1, 2, 4, 5), "h100", False),
        ("gpu:2080ti:1(IDX:0),tmp(CNT:262144000)", (0,), "2080ti", False),
        ("gpu(IDX:0,2-3)", (0, 2, 3), None, False),
        ("tmp(CNT:5)", (), None, False),
        ("gpu:0(IDX:N/A)", (), None, False),
        ("shard:2(0/8,2/8)", (), None, True),
        ("mps:100(IDX:0)", (), None, True),
        ("gpu:3(IDX:0-1)", (0, 1), None, True),
        ("gpu(CNT:2)", (), None, True),
    ],
)
def test_gres_detail(detail, indexes, gpu_type, obstacle):
    found = parse_gres(detail)
    assert (found.indexes, found.gpu_type, bool(found.obstacle)) == (indexes, gpu_type, obstacle)


@pytest.mark.parametrize(
    ("label", "output", "configured", "glob"),
    [
        ("8", "", None, "/w/slurm-8.out"),
        ("4_1", "", None, "/w/slurm-4_1.out"),
        ("4_1", "/logs/%x-%A-%3a.log", None, "/logs/a[*]b-4-001.log"),
        ("8", "out[1].txt", None, "/w/out[[]1].txt"),
        ("8", "x", "~/runs/%j/*.log", "~/runs/8/*.log"),
    ],
)
def test_where_a_job_logs(label, output, configured, glob):
    assert (
        log_glob(Job("8", label, "a*b", "u", 0, "n", (), folder="/w", output=output), configured, "n") == glob
    )


async def test_running_gpu_jobs_of_the_watched_users(login, cluster):
    task = {"set": True, "infinite": False, "number": 0}
    login.run_jobs(
        slurm_job(1, "wide", "n[2,1]", "gpu:a100:2(IDX:0-1)", "gpu:a100:1(IDX:3)"),
        slurm_job(9, "task", "n1", "gpu:1(IDX:0)", array_job_id=task | {"number": 9}, array_task_id=task),
        slurm_job(
            3,
            "old",
            "n1",
            "gpu:1(IDX:1)",
            job_state="RUNNING",
            start_time=5,
            array_task_id=None,
            time_limit=None,
        ),
        slurm_job(4, "cpu", "n1", features="gpu-1"),
        slurm_job(5, "done", "n1", "gpu:1(IDX:2)", job_state=["COMPLETED"]),
        slurm_job(6, "theirs", "n1", "gpu:1(IDX:2)", user_name="other"),
    )
    wide, task, old = (await cluster.discover()).workloads
    assert (held(wide), wide.gpu_count, wide.owner) == ({"n2": (0, 1), "n1": (3,)}, 3, "ml-team")
    assert (wide.access.shares[0].endpoint.via.name, wide.deadline - wide.started) == ("login", 86400)
    assert (task.place, old.id, old.deadline) == ("Slurm c, job 9_0 on n1", "slurm:c:3:5", None)
    assert (task.family, wide.family) == (("9", "task"), None)


async def test_without_users_it_is_the_login_users_jobs(login, lane):
    login.run_jobs(
        slurm_job(1, "mine", "n", "gpu:1(IDX:0)", user_id=os.getuid()),
        slurm_job(2, "no", "n", "gpu:1(IDX:1)", user_id=-5),
    )
    cluster = await lane(slurm=[{"name": "c", "login": "login"}])
    assert [workload.name for workload in (await cluster.discover()).workloads] == ["mine"]


async def test_detail_that_does_not_fit_the_nodes_is_never_guessed_at(login, cluster):
    login.run_jobs(slurm_job(1, "a", "n[1-2]", "gpu:1(IDX:0)"), slurm_job(2, "b", "n[", "gpu:1(IDX:0)"))
    listing = await cluster.discover()
    assert ([w.access.shares for w in listing.workloads], list(listing.errors)) == ([()], ["slurm:c:2"])


async def test_a_controller_that_is_down_is_not_an_empty_queue(login, cluster):
    login.run_jobs()
    (login.folder / "squeue.json").write_text(json.dumps({"errors": [{"description": "Failed"}], "jobs": []}))
    assert "controller may be down" in (await cluster.discover()).errors["*"]


async def test_a_login_without_slurm_says_so(login, cluster):
    write_program(login.folder / "bin/squeue", "#!/bin/sh\nexit 127\n")
    assert "squeue was not found" in (await cluster.discover()).errors["*"]


def record(job_id, name, index):
    return (
        f"JobId={job_id} JobName={name}\n   UserId=u(1) GroupId=u(1)\n   NumNodes=1\n   JOB_GRES=gpu:1\n"
        f"     Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:{index})\n   MinCPUsNode=1\n   StdOut=/w/{job_id}.out\n\n"
    )


def test_a_name_that_imitates_a_record_is_never_believed():
    own = "x\n   UserId=u(1)\n     Nodes=n1 Mem=0 GRES=gpu:1(IDX:7)\n   MinCPUsNode=1\n"
    other = "y\n" + record(3, "victim", 6)
    jobs = [Job(str(n), str(n), name, "u", 1, "n1", ()) for n, name in ((1, own), (2, other), (3, "victim"))]
    listing = detailed(jobs, "".join(record(job.id, job.name, job.id) for job in jobs))
    assert {job.id: job.gres for job in listing.jobs} == {"1": ("gpu:1(IDX:1)",), "2": ("gpu:1(IDX:2)",)}
    assert list(listing.unread) == ["3"]


def test_published_json_of_every_version(samples):
    counts = {}
    for path in [*(samples / "slurm-json").glob("*.json"), samples / "slurm-22.05/squeue.json"]:
        listing = json_jobs(path.read_text())
        assert listing.unread == {}
        assert all(
            job.started > 1.6e9 and len(job.gres) in (0, len(expand_hosts(job.nodes))) for job in listing.jobs
        )
        counts[path.stem] = sum(len(parse_gres(gres).indexes) for job in listing.jobs for gres in job.gres)
    assert (counts["rest-25.11-gpus-multi-nodes"], counts["rest-25.11-gpus-per-socket"]) == (8, 2)
    assert (counts["rest-25.11-gpus-completed"], counts["squeue-21.08-no-gpu"], counts["squeue"] > 4) == (
        0,
        0,
        True,
    )
    with pytest.raises(WatchdogError):
        json_jobs((samples / "slurm-22.05/squeue-controller-down.json").read_text())


def test_published_text_with_eight_nodes_on_one_line(samples):
    text = (samples / "scontrol/gcm-8-nodes-64-gpus.txt").read_text()
    job_id, name = re.match(r"JobId=(\d+) JobName=(.*)", text).groups()
    job = Job(job_id, job_id, name, "u", 1, re.search(r" NodeList=(\S+)", text)[1], ())
    assert detailed([job], text).jobs[0].gres == ("gpu:ampere:8(IDX:0-7)",) * 8


async def test_shared_cards_declared_idleness_and_a_requeue(login, cluster):
    login.run_jobs(
        slurm_job(1, "a", "n1", "shard:2(0/8,2/8)"),
        slurm_job(2, "b", "n1", "gpu:1(IDX:0)", comment="x watchdog-idle-ok=2h, y"),
    )
    shard, first = (await cluster.discover()).workloads
    login.run_jobs(slurm_job(2, "b", "n1", "gpu:1(IDX:0)", start_time=9))
    [second] = (await cluster.discover()).workloads
    assert (shard.access.shares, shard.access.barrier.cause, first.idle_ok) == ((), "shared", 7200)
    assert (second.lineage, second.id != first.id) == (first.lineage, True)


async def test_node_addresses_are_asked_for_until_slurm_gives_them(login, cluster):
    login.run_jobs(slurm_job(1, "a", "n1", "gpu:1(IDX:0)"))
    write_program(login.folder / "bin/sinfo", "#!/bin/sh\nexit 1\n")
    assert (await cluster.discover()).workloads[0].access.shares[0].endpoint.routes == ()
    write_program(login.folder / "bin/sinfo", "#!/bin/sh\necho n1,127.0.0.7\n")
    routes = (await cluster.discover()).workloads[0].access.shares[0].endpoint.routes
    assert [route.address for route in routes] == ["n1", "127.0.0.7"]


async def test_one_listing_per_discovery_however_many_jobs(login, cluster):
    login.run_jobs(*(slurm_job(n, "a", f"n{n}", "gpu:1(IDX:0)") for n in range(1, 51)))
    note = 'echo "${0##*/} $1" >>"$MACHINE/asked"'
    write_program(login.folder / "bin/squeue", f'#!/bin/sh\n{note}\nexec cat "$MACHINE/squeue.json"\n')
    for name in ("sinfo", "scontrol"):
        write_program(login.folder / "bin" / name, f"#!/bin/sh\n{note}\n")
    await cluster.discover()
    (login.folder / "asked").unlink()
    assert [len((await cluster.discover()).workloads) for _ in range(3)] == [50] * 3
    assert (login.folder / "asked").read_text().splitlines() == ["squeue --json"] * 3


async def test_a_users_filter_that_matches_nothing_is_remarked_on(login, cluster):
    login.run_jobs(slurm_job(1, "a", "n1", "gpu:1(IDX:0)", user_name="other"))
    assert (await cluster.discover()).remarks == ("users = ml-team matches no running GPU job.",)


def test_the_plain_commands_are_those_of_the_script():
    spelt = " ".join(
        script().replace("\\\n", "").replace('"', "").replace("$3", "X").replace("$who", "--me").split()
    )
    for what in ("json", "jobs", "detail", "nodes", "pending", "gres"):
        assert f"run out {' '.join(commands.slurm(what, (), 'X'))} ;;" in spelt


@pytest.mark.parametrize("lines", ["", "   HetJobIdSet=1-2\n", "   Later=1 Still=2\n"])
def test_the_lines_that_newer_releases_print_after_the_name(lines):
    text = record(1, "train", 3).replace("   UserId", f"   SLUID=s5K1KKYAYG5D00\n{lines}   UserId")
    [job] = detailed([Job("1", "1", "train", "u", 1, "n1", ())], text).jobs
    assert (job.gres, job.sluid) == (("gpu:1(IDX:3)",), "s5K1KKYAYG5D00")


async def test_a_jobs_sluid_reaches_its_shares(login, cluster):
    ids = ({"sluid": "s1A"}, {"step_id": {"sluid": "s2B"}}, {"step_id": {"sluid": 0}}, {})
    login.run_jobs(*(slurm_job(n, "a", "n1", f"gpu:1(IDX:{n})", **more) for n, more in enumerate(ids, 1)))
    assert [w.access.shares[0].sluid for w in (await cluster.discover()).workloads] == [
        "s1A",
        "s2B",
        None,
        None,
    ]


def answer_in_turn(login, sinfo, scontrol):
    """Has sinfo show so many GPUs taken, and scontrol so many held, call after call. The last answer repeats."""
    lines = {
        "sinfo": "case $4 in --Format*) s=${4#*:}; s=${s%%,*} ;; *) exit ;; esac; TURN; [ $n = down ] && exit 1\n"
        'for p in a b; do echo "n1$s$p${s}mix${s}gpu:4${s}gpu:$n$s$s"; done',
        "scontrol": 'TURN; [ $n = 0 ] || echo "     Nodes=n1 Mem=0 GRES=gpu:$n(IDX:0-$((n - 1)))"',
    }
    for name, answers in (("sinfo", sinfo), ("scontrol", scontrol)):
        (login.folder / name).write_text("".join(f"{each}\n" for each in answers))
        turn = f"n=$(head -n 1 $MACHINE/{name}); sed -i '1{{$!d}}' $MACHINE/{name}"
        write_program(login.folder / "bin" / name, f"#!/bin/sh\n{lines[name].replace('TURN', turn)}\n")


@pytest.mark.parametrize(
    ("sinfo", "scontrol", "hidden"),
    [
        pytest.param([1], [0], 0, id="all is listed"),
        pytest.param([3], [3], 0, id="a job started after the listing"),
        pytest.param([3, 1], [1], 0, id="a job came and went"),
        pytest.param([3], [1, 3], 0, id="one job followed another"),
        pytest.param([0], [0], 0, id="a job ended after the listing"),
        pytest.param([3], [1], 2, id="a job is hidden"),
        pytest.param([4, 3], [1], 2, id="a job is hidden beside one that came and went"),
    ],
)
async def test_only_gpus_that_stay_unaccounted_for_are_hidden(login, lane, sinfo, scontrol, hidden):
    login.run_jobs(slurm_job(1, "a", "n1", "gpu:1(IDX:0)"))
    answer_in_turn(login, sinfo, scontrol)
    listing = await (await lane(slurm=[{"name": "c", "login": "login", "users": ["*"]}])).discover()
    assert re.findall("([0-9]+) allocated GPUs on n1", str(listing.errors)) == [str(hidden)] * bool(hidden)
    assert (len(listing.workloads), listing.remarks) == (1, ())


async def test_a_failing_sinfo_is_no_sign_that_nothing_is_hidden(login, lane):
    login.run_jobs()
    cluster = await lane(slurm=[{"name": "c", "login": "login", "users": ["*"]}])
    seen = []
    for sinfo in ("down", 2, "down", 0):
        answer_in_turn(login, [sinfo], [0])
        listing = await cluster.discover()
        seen.append((len(listing.errors), len(listing.remarks)))
    assert seen == [(0, 1), (1, 0), (1, 1), (0, 0)]
