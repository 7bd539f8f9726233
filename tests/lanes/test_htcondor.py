import json
import time

import pytest

from tests.support.daemon import QUICK
from watchdog.demo.machine import write_program, write_whole
from watchdog.errors import WatchdogError
from watchdog.lanes.htcondor import ads, queue, startds
from watchdog.lanes.htcondor.claims import Claims
from watchdog.reports import capacity


def slot(number, gpus, detected="GPU-a, GPU-b", **more):
    usual = {
        "Name": f"slot{number}@m",
        "Machine": "m",
        "SlotType": "Dynamic",
        "State": "Claimed",
        "DaemonStartTime": 100,
    }
    return (
        usual
        | {"AssignedGPUs": gpus, "DetectedGPUs": detected, "TotalGPUs": 2, "GlobalJobId": f"s#{number}.0#1"}
        | more
    )


PARENT = slot(0, "GPU-a,GPU-b", SlotType="Partitionable", State="Unclaimed", GlobalJobId=None)


def machines(*slots):
    return startds.by_machine(ads.parse(json.dumps(slots)))


@pytest.mark.parametrize(
    ("slots", "double"),
    [
        ([PARENT, slot(1, "GPU-a"), slot(2, "GPU-b")], False),
        ([PARENT, slot(1, "GPU-a"), slot(2, "GPU-a")], True),
        ([slot(1, "GPU-a", "GPU-a, GPU-a"), slot(2, "GPU-a", "GPU-a, GPU-a")], False),
        ([slot(1, "CUDA0", 2), slot(2, "CUDA0", 2)], False),
        ([slot(1, "GPU-a"), slot(2, "GPU-a", DaemonStartTime=50)], False),
        ([slot(1, "GPU-a"), slot(2, "GPU-a", BackfillSlot=True)], False),
    ],
)
def test_a_double_binding_is_told_from_sharing_and_from_stale_ads(slots, double):
    assert [defect.facts.kind for defect in startds.DefectDetector().detect(machines(*slots), 200)] == [
        "gpu-double-bound"
    ] * double


def test_the_forms_of_output():
    assert [
        len(ads.parse(text)) for text in ("", "All queues are empty\n", '[\n{"a": 1}\n]\n[\n{"a": 2}\n]\n')
    ] == [0, 0, 2]
    [ad] = ads.parse('[{"requestgpus": "\\/Expr(x)\\/"}]')
    assert (ad.number("RequestGPUs"), ad.text("RequestGPUs")) == (None, "")
    for text in ('[{"a": ', "Error: no collector"):
        with pytest.raises(WatchdogError):
            ads.parse(text)


def test_published_pools_are_not_counted_twice(samples):
    for folder, used in (("static-two", 2), ("inventory-two", 2), ("inventory-dup", 1)):
        [startd] = startds.by_machine(
            ads.parse((samples / "htcondor" / folder / "condor_status.json").read_text())
        ).values()
        assert (startd.node().gpus, startd.node().used) == (used, used)


def test_a_machine_that_double_binds_then_vanishes_then_keeps_restarting(world, daemons):
    login = world.network.add("login").machine
    write_program(login.folder / "bin/condor_status", '#!/bin/sh\ncat "$MACHINE/slots"\n')
    write_program(login.folder / "bin/condor_q", "#!/bin/sh\n")

    def advertise(*slots):
        write_whole(login.folder / "slots", json.dumps(slots))

    advertise(slot(1, "GPU-a"), slot(2, "GPU-a"))
    world.configure(**QUICK, htcondor=[{"name": "pool", "login": "login"}])
    daemons.start()
    assert "GPU-a is assigned to 2 claimed slots" in daemons.told("gpu-double-bound").text
    advertise()
    assert "disappeared with jobs on it" in daemons.told("gpu-fault").text
    advertise(PARENT | {"DaemonStartTime": int(time.time()) - 9})
    daemons.until(lambda: daemons.alerts().count(("m", "resolved")) == 2)
    advertise(PARENT | {"DaemonStartTime": int(time.time())})
    assert "keeps restarting" in daemons.until_messages(5)[4].text


def test_two_startds_on_one_machine_are_both_kept():
    assert list(
        machines(
            slot(1, "GPU-a", Name="slot1@one@m"), slot(2, "GPU-b", Name="slot1@two@m", DaemonStartTime=5)
        )
    ) == ["one@m", "two@m"]


DEAD = "\n-- Failed to fetch ads from: <127.0.0.2:9618?alias=s> : s\nCEDAR:6001:Failed to connect to <127.0.0.2:9618>\n"
JOB = {"GlobalJobId": "s#1.0#1", "JobBatchName": "train", "JobStatus": 2, "JobCurrentStartDate": 1000}
WAITING = {"GlobalJobId": "t#5.0#1", "JobStatus": 1, "RequestGPUs": 2, "Owner": "ml"}


def printed(*jobs):
    return "[\n" + "\n,\n".join(json.dumps(job, indent=2) for job in jobs) + "\n]\n" if jobs else ""


@pytest.fixture
async def listed(world, lane):
    """Lists a pool whose commands print the given slots and text."""
    login = world.network.add("login").machine
    write_program(login.folder / "bin/condor_status", '#!/bin/sh\ncat "$MACHINE/slots"\n')
    pool = await lane(htcondor=[{"name": "pool", "login": "login"}])

    async def listed(slots, text, status=0, **options):
        write_whole(login.folder / "slots", printed(*slots))
        write_whole(login.folder / "queue", text)
        write_program(login.folder / "bin/condor_q", f'#!/bin/sh\ncat "$MACHINE/queue"\nexit {status}\n')
        return await pool.discover(**options)

    return listed


def on(machine, number, gpus, **more):
    usual = {
        "Name": f"slot{number}@{machine}",
        "Machine": machine,
        "GlobalJobId": "s#1.0#1",
        "JobStart": 1002,
    }
    return slot(number, gpus, **usual | more)


async def test_a_parallel_job_is_one_workload_on_all_its_slots_even_if_a_machine_drops_out(listed):
    slots = [on("m", 1, "GPU-a"), on("m", 2, "GPU-b"), on("n", 1, "GPU-a")]
    for shown in (slots, slots[2:], slots[::-1]):
        [job] = (await listed(shown, printed(JOB))).workloads
        assert {share.endpoint.name: share.devices for share in job.access.shares} == {
            "m": ("GPU-a", "GPU-b"),
            "n": ("GPU-a",),
        }
        assert (job.gpu_count, job.id, job.place) == (
            3,
            "htcondor:pool:s#1.0#1:1000",
            "HTCondor pool, job 1.0 on m, n",
        )


def test_a_dead_schedds_complaint_may_land_anywhere_in_the_output():
    text = printed(WAITING, WAITING)
    for position in range(len(text) + 1):
        found = queue.parse(text[:position] + DEAD + text[position:], "0")
        assert ([job.text("Owner") for job in found.jobs], found.failed) == (["ml", "ml"], {"s"})


@pytest.mark.parametrize(
    ("text", "status", "waiting"),
    [
        (printed(WAITING)[:-2] + DEAD, 1, 1),
        (DEAD + printed(WAITING), 0, 1),
        (DEAD, 0, 0),
        ("Error: no\n", 1, 0),
        ("", 127, 0),
    ],
)
async def test_slots_are_watched_whatever_became_of_the_queue(listed, text, status, waiting):
    slots = [on("m", 1, "GPU-a"), on("m", 2, "GPU-b", GlobalJobId="s#2.0#1")]
    before = (await listed(slots, printed(JOB))).workloads
    listing = await listed(slots[:1], text, status)
    assert (listing.workloads, len(listing.cluster.waiting)) == (before[:1], waiting)
    assert "waiting jobs are missing" in str(listing.errors)
    assert not listing.hides(before[1].scope, before[1].lineage)
    report = capacity.now("htcondor", "pool", await listed(slots[:1], text, status, with_queue=True), {})
    assert (report["error"], report["free_whole"], len(report["notes"])) == (None, 1, 1)
    assert list((await listed([], text, status)).errors) == ["*"]


async def test_a_job_keeps_its_id_when_its_schedd_returns_and_gets_a_new_one_when_it_restarts(listed):
    [first] = (await listed([on("m", 1, "GPU-a")], DEAD)).workloads
    [same] = (await listed([on("m", 1, "GPU-a")], printed(JOB))).workloads
    [again] = (
        await listed([on("m", 1, "GPU-a", JobStart=2002)], printed(JOB | {"JobCurrentStartDate": 2000}))
    ).workloads
    assert (same.id, same.name, again.started) == (first.id, "train", 2000)


def test_a_job_that_neither_source_shows_is_kept_only_while_its_own_schedd_is_silent():
    claims, dead = Claims(), queue.parse(DEAD, "1")
    claims.update(machines(on("m", 1, "GPU-a"), on("m", 2, "GPU-b", GlobalJobId="t#2.0#1")), dead, 0)
    assert [list(claims.update({}, dead, now)) for now in (60, 2000, 3000)] == [["s#1.0#1"], ["s#1.0#1"], []]
