"""Slurm's output is parsed as it arrives, wherever it is cut, and what is kept of it is limited."""

import json

import pytest

from tests.support.slurm_output import detailed, json_jobs, queue_of, text_jobs
from watchdog.demo.machine import slurm_job, write_program
from watchdog.errors import WatchdogError
from watchdog.lanes.slurm import feed, json_listing

PIECES = range(1, 40)
JOBS = [slurm_job(n, f'"]}}, é\n{n}', "n1", f"gpu:1(IDX:{n})") for n in (1, 2, 3)]


def document(jobs=JOBS, **more):
    return json.dumps({"update": 1.5e3, "meta": {"jobs": []}, "jobs": jobs, "errors": []} | more, indent=2)


def test_json_in_pieces():
    text = f"squeue: warning: {{\n{document()}\nsqueue: done\n"
    assert [job.name for job in json_jobs(text).jobs] == [job["name"] for job in JOBS]
    assert all(json_jobs(text, piece) == json_jobs(text) for piece in PIECES)


def test_json_that_is_cut_short_is_no_shorter_list():
    text = document()
    assert {json_jobs(text[:end]) for end in range(len(text))} == {None}


def test_errors_that_follow_the_jobs_count():
    with pytest.raises(WatchdogError, match="Failed"):
        json_jobs(document([], errors=[{"description": "Failed"}]), 7)


def test_text_in_pieces():
    def record(job_id, name):
        return f"JobId={job_id} JobName={name}\n   UserId=u\n     Nodes=n1 Mem=0 GRES=gpu:1(IDX:{job_id})\n   MinCPUsNode=1\n\n"

    names = {1: "a", 2: f"b\n{record(3, 'c')}", 3: "c", 4: "d"}
    table = "".join(f"||{n}||{n}||RUNNING||u||1||2||n1||p||a||/w||{name}||||\n" for n, name in names.items())
    detail = "".join(record(*each) for each in (names | {9: "pending"}).items())
    for piece in (None, *PIECES):
        listing = detailed(text_jobs(table, "||", piece), detail, piece)
        assert ([job.gres for job in listing.jobs], list(listing.unread)) == (
            [(f"gpu:1(IDX:{n})",) for n in (1, 2, 4)],
            ["3"],
        )


def test_the_queue_in_pieces_and_an_arrays_tasks_are_one_object():
    pending, nodes = (
        "Resources;ml;1;1;0;1;gres/gpu:2;N/A;N/A;gpu;(null);job;\n" * 5,
        "n|gpu|mix|gpu:4|gpu:3||\n",
    )
    for piece in (None, *PIECES):
        cluster = queue_of(pending, nodes, piece=piece)
        assert (len(cluster.waiting), cluster.waiting[0].nodes, cluster.nodes[0].used) == (5, ("n",), 3)
        assert cluster.waiting[1] is cluster.waiting[4]


@pytest.fixture
def login(world):
    return world.network.add("login").machine


@pytest.fixture
async def cluster(lane, login):
    return await lane(slurm=[{"name": "c", "login": "login", "users": ["ml-team"]}])


async def test_a_listing_of_megabytes_and_the_jobs_that_did_not_change(login, cluster):
    jobs = [slurm_job(n, "é" * 100, "n1", "gpu:1(IDX:0)", padding="x" * 9000) for n in range(1, 301)]
    login.run_jobs(*jobs)
    before = (await cluster.discover()).workloads
    login.run_jobs(jobs[0] | {"name": "renamed"}, *jobs[1:])
    after = (await cluster.discover()).workloads
    assert [new is old for new, old in zip(after, before, strict=True)] == [False] + [True] * 299


async def test_output_without_end_is_refused(login, cluster, monkeypatch):
    monkeypatch.setattr(feed, "LONGEST_RECORD", 2 << 20)
    write_program(login.folder / "bin/squeue", "#!/bin/sh\nexec yes\n")
    assert "2 MB that are no listing" in (await cluster.discover()).errors["*"]


async def test_jobs_without_end_are_refused(login, cluster, monkeypatch):
    monkeypatch.setattr(json_listing, "MOST_RUNNING", 1000)
    job = json.dumps(slurm_job(1, "a", "n1", "gpu:1(IDX:0)"))
    write_program(login.folder / "bin/squeue", f"#!/bin/sh\necho '{{\"jobs\": ['; exec yes '{job},'\n")
    assert "over 1,000 running GPU jobs" in (await cluster.discover()).errors["*"]


async def test_a_job_too_large_for_json_has_the_text_form_used(login, cluster, monkeypatch):
    monkeypatch.setattr(json_listing, "_LONGEST_JOB", 100_000)
    login.run_jobs(slurm_job(1, "a", "n1", "gpu:1(IDX:0)", job_resources=[0] * 400_000))
    row = "|1|1|RUNNING|ml-team|1|2|n1|p|a|/w|as-text||"
    write_program(
        login.folder / "bin/squeue",
        f'#!/bin/sh\n[ $1 = --json ] && exec cat "$MACHINE/squeue.json"\ns=${{6#*=}}; echo "{row}" | sed "s/|/${{s%%\\%*}}/g"\n',
    )
    record = "JobId=1 JobName=as-text\n   UserId=u\n     Nodes=n1 Mem=0 GRES=gpu:1(IDX:0)\n   MinCPUsNode=1"
    write_program(login.folder / "bin/scontrol", f'#!/bin/sh\necho "{record}"\n')
    assert [each.name for each in (await cluster.discover()).workloads] == ["as-text"]


async def test_a_queue_that_cannot_be_read_is_remarked_on(login, cluster):
    login.run_jobs(*JOBS)
    write_program(
        login.folder / "bin/squeue",
        '#!/bin/sh\n[ $1 = --json ] && exec cat "$MACHINE/squeue.json"\necho no; exit 1\n',
    )
    listing = await cluster.discover()
    assert (len(listing.workloads), "contention would go unnoticed" in listing.remarks[0]) == (3, True)
