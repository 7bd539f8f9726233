"""What spans several workloads or sources, or a restart of the daemon."""

import pytest

from tests.support.rig import reading, workload
from tests.support.timeline import HOUR, START
from watchdog.engine import events
from watchdog.engine.forecast import forecast
from watchdog.model import Barrier, Cluster, Listing, Machine, Placed, RunFiles, Sample, Source
from watchdog.policy.thresholds import Rulebook
from watchdog.reports.recorded import history
from watchdog.reports.replay import Replay
from watchdog.store import queries
from watchdog.store.reader import StateReader

CLOUD, CLUSTER, OTHER = (
    Source("gcp", "project", "GCP"),
    Source("kubernetes", "prod"),
    Source("other", "other"),
)
ADVISORY = "gpu-idle-advisory"


@pytest.mark.parametrize("lane", ["a-first", "z-last"])
@pytest.mark.parametrize("level", ["pod", "job"])
async def test_a_pod_on_a_watched_vm_owns_its_cards_however_its_id_is_spelt(rig, lane, level):
    inner = Source(lane, "prod")
    vm, pod = (
        workload("vm", "gcp", 4, started=START, usd_per_hour=40),
        workload("pod", lane, started=START, level=level),
    )
    await rig.start(CLOUD, inner)
    await rig.play(35, {CLOUD: (vm,), inner: (pod,)}, [(vm, reading(0, 90, 90, 90)), (pod, reading(0))])
    [alert] = await rig.alerts()
    assert (alert.subject.name, alert.kind, alert.wasted_usd) == ("pod", ADVISORY, 5)


async def test_of_two_jobs_on_one_card_the_smaller_is_inside_the_larger(rig):
    pilot, payload = workload("pilot", "gcp", 2, level="job"), workload("payload", "other", level="job")
    await rig.start(CLOUD, OTHER)
    await rig.play(35, {CLOUD: (pilot,), OTHER: (payload,)}, [(pilot, reading(0, 90)), (payload, reading(0))])
    assert await rig.told() == [("payload", ADVISORY)]


async def test_a_slash_in_a_clusters_name_loses_no_notice_and_repeats_none(rig):
    cluster, pod = Source("kubernetes", "arn:aws:eks:cluster/prod"), workload("pod", "kubernetes")
    for _ in range(2):
        await rig.start(cluster)
        await rig.play(
            45, {cluster: (pod,)}, [(pod, Sample(problem="it shares a card.", barrier=Barrier("shared")))]
        )
    assert await rig.told() == [("arn:aws:eks:cluster/prod", "gpu-unobservable")]


def finished_vm():
    vm = workload("vm", "gcp", started=START - HOUR, stated_phase="done", usd_per_hour=1)
    return vm, Listing((vm,), machines=(Machine(vm, "running", "g2"),))


async def test_a_finished_vm_gets_no_idle_alert_after_a_restart_before_its_first_listing(rig):
    vm, listing = finished_vm()
    await rig.start(CLOUD)
    await rig.play(40, {CLOUD: listing}, [(vm, reading(0))], [events.MachinesRead(CLOUD.key)])
    await rig.start(CLOUD)
    await rig.play(2, {}, [(vm, reading(0))])
    assert await rig.told() == [("vm", "run-lingering")]


async def test_the_forecast_of_a_finished_vm_is_that_it_lingers(rig, tmp_path):
    vm, listing = finished_vm()
    await rig.start(CLOUD)
    await rig.play(5, {CLOUD: listing}, [(vm, reading(0))], [events.MachinesRead(CLOUD.key)])
    with StateReader(tmp_path) as reader:
        coming = forecast(queries.case(reader, vm.id, rig.now().epoch))
    await rig.play(30, {CLOUD: listing}, [(vm, reading(0))], [events.MachinesRead(CLOUD.key)])
    assert [coming.alert] == await rig.alerts()


@pytest.mark.parametrize("restart", [False, True])
async def test_every_alert_of_a_source_that_leaves_the_config_is_resolved(rig, restart):
    vm, listing = finished_vm()
    behind = workload("behind", "gcp", usd_per_hour=1)
    stuck = Machine(workload("stuck", "gcp"), "stopping", "g2")
    run = Machine(workload("run", "gcp", 0), "running", "n1", run_prefix="gs://b/run")
    leaked = workload(
        "leaked", "kubernetes", owner="ci-1", started=START - 9 * HOUR, placement=(Placed("n", 1),)
    )
    listings = {
        CLOUD: Listing((vm, behind), machines=(*listing.machines, stuck, run)),
        CLUSTER: Listing((leaked,), cluster=Cluster(leak_owners=("ci-*",), leak_after=HOUR)),
    }
    samples = [
        (vm, reading(0)),
        (leaked, reading(90, first=1)),
        (behind, Sample(problem="down", barrier=Barrier("gateway", "bastion"))),
    ]
    await rig.start(CLOUD, CLUSTER, OTHER)
    await rig.play(1, listings, then=[events.RunsNamed(CLOUD.key, ())])
    unread = events.RunRead(CLOUD.key, *rig.driver.engine.runs_to_read(CLOUD.key), RunFiles(problem="403"))
    await rig.play(30, listings, samples, [unread, events.MachinesRead(CLOUD.key, [stuck])])
    opened = await rig.alerts()
    assert sorted(alert.subject.name for alert in opened) == ["bastion", "ci-1", "run", "stuck", "vm"]
    await rig.start(OTHER) if restart else rig.configure(OTHER)
    ends = (await rig.alerts())[len(opened) :]
    assert sorted(alert.episode for alert in ends) == sorted(alert.episode for alert in opened)
    assert ["no longer watched" in text for text in (await rig.texts())[len(opened) :]] == [True] * 5
    assert await rig.database.rows("SELECT * FROM conditions") == []


async def test_replay_gives_what_was_sent_down_to_the_end_of_a_crash_loop(rig, tmp_path):
    await rig.start(CLOUD, OTHER)
    steady = workload("steady", "other")
    for _ in range(8):
        pod = workload("pod", "gcp", started=rig.now().epoch)
        await rig.play(
            5, {CLOUD: (pod,), OTHER: (steady,)}, [(pod, reading(0)), (steady, reading(90, first=1))]
        )
    await rig.play(40, {CLOUD: (), OTHER: ()})
    replay = Replay(Rulebook())
    with StateReader(tmp_path) as reader:
        for event in history(reader, 0):
            replay.take(*event)
    sent = [(alert.kind, alert.condition, alert.seconds) for alert in await rig.alerts()]
    assert [(alert.kind, alert.condition, alert.seconds) for alert in replay.alerts] == sent
    assert [(kind, condition) for kind, condition, _ in sent] == [
        (ADVISORY, "crash-loop"),
        ("resolved", "crash-loop"),
    ]


async def test_a_crash_loop_is_resolved_while_another_project_has_a_zone_down(rig):
    other, broken = Source("gcp", "other"), Listing(errors={"us-east1-b": "down"})
    await rig.start(CLOUD, other, blind_after=0)
    for _ in range(8):
        vm = workload("vm", "gcp", started=rig.now().epoch)
        await rig.play(5, {CLOUD: (vm,), other: broken}, [(vm, reading(0))])
    await rig.play(40, {CLOUD: (), other: broken})
    assert await rig.told() == [("vm", ADVISORY), ("vm", "resolved")]
