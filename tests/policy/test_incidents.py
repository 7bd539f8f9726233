"""Ways in which real GPU fleets have wasted money, or real monitors have failed."""

from tests.support.timeline import HOUR, Life, busy, each, failing, gpus, idle, idle_with, run

ADVISORY, ESCALATION, REMINDER, UNSEEN = (
    "gpu-idle-advisory",
    "gpu-idle-escalation",
    "gpu-idle-reminder",
    "gpu-unobservable",
)


def test_twelve_hours_of_upload_ring_after_one_with_the_rate_and_a_total():
    life = Life(gpus(8, usd_per_hour=44)).play(busy(10, "train"), idle_with(720, "upload", sent=85e6))
    assert life.told[:2] == [(40, ADVISORY), (70, ESCALATION)]
    assert all(part in life.texts[1] for part in ("$44.00/h", "about $44 so far", "85 MB/s"))


def test_a_lively_process_on_one_core_is_waste_all_the_same():
    assert run(gpus(8), idle_with(61, "scoring", cores_busy=1))[1] == (60, ESCALATION)


def test_no_suppression_lasts_for_ever():
    assert run(gpus(8, idle_ok=1e9), idle(26 * 60, "download"))[:2] == [
        (24 * 60 + 30, ADVISORY),
        (25 * 60, ESCALATION),
    ]


def test_no_two_reminders_read_the_same():
    texts = Life(gpus(4)).play(idle(14 * 60, "upload")).texts
    assert len({text.splitlines()[0] for text in texts}) == len(texts) == 4


def test_an_advisory_does_not_block_the_escalation():
    assert [kind for _, kind in run(gpus(8), idle(600, "upload"), once_per_phase=True)][:3] == [
        ADVISORY,
        ESCALATION,
        REMINDER,
    ]


def test_a_pod_that_bills_while_unreachable_rings():
    life = Life(gpus(8, usd_per_hour=32)).play(busy(5), failing(13 * 60))
    assert [(minute, alert.loud) for minute, alert in life.alerts[:2]] == [(25, False), (125, True)]
    assert "$32.00/h" in life.texts[0]


def test_refused_ssh_is_never_idle():
    assert {kind for _, kind in run(gpus(8), busy(5), failing(600))} == {UNSEEN}


def test_a_new_machine_of_the_same_name_inherits_no_idle_time():
    life = Life(gpus(8)).play(idle(540)).restart().play(idle(17))
    assert (life.episode.seconds, life.told[-1]) == (16 * 60, (540, "resolved"))


def test_a_single_gpu_escalates_too():
    assert run(gpus(1), idle(121))[1] == (120, ESCALATION)


def test_an_exempt_workload_is_still_timed():
    assert Life(gpus(1), ignore=True).play(idle(72 * 60 + 1)).episode.seconds == 72 * HOUR


def test_running_and_billing_but_never_booted():
    assert run(gpus(1), failing(30, "no SSH port")) == [(20, UNSEEN)]


def test_a_frozen_phase_does_not_hide_a_dead_machine():
    assert run(gpus(8, stated_phase="workload"), busy(5), failing(30)) == [(25, UNSEEN)]


def test_a_finished_machine_that_stays_up():
    assert run(gpus(1, stated_phase="done"), busy(5), idle(40)) == [(35, ADVISORY)]


def test_busy_gpus_outrank_a_phase_that_says_done():
    assert run(gpus(8, stated_phase="done"), busy(600)) == []


def test_a_dead_worker_that_holds_memory_is_reported_with_it():
    [text] = Life(gpus(1)).play(idle_with(60, cores_busy=0.04, gpu_mib=70 * 1024, process="vllm")).texts
    assert "CPU quiet · 70 GiB of GPU memory held by vllm" in text


def test_a_busy_gpu_with_no_visible_process_is_busy():
    assert run(gpus(1), busy(300, processes=0)) == []


def test_hours_at_no_memory_ring():
    life = Life(gpus(4)).play(idle_with(121, gpu_mib=0, cores_busy=0))
    assert (life.alerts[1][1].loud, "no GPU memory held" in life.texts[1]) == (True, True)


def test_a_narrow_phase_is_reported_but_the_tail_of_a_sharded_one_is_not():
    assert run(gpus(4), each(90, 0, 0, 0, minutes=50)) == [(45, "gpu-width-advisory")]
    assert (
        run(gpus(4), busy(60), each(90, 90, 0, 0, minutes=15), each(90, 0, 0, 0, minutes=20), busy(5)) == []
    )


def test_silent_cpu_work_is_described_and_not_called_dead():
    [text] = Life(gpus(1)).play(idle_with(31, cores_busy=24, gpu_mib=0)).texts
    assert ("24 cores busy" in text, "dead" in text) == (True, False)


def test_a_long_job_that_works_is_left_alone():
    assert run(gpus(8), busy(7 * 24 * 60)) == []


def test_a_queued_vm_is_not_idle():
    life = Life(gpus(8, stage="queued")).play(failing(165))
    assert (life.told, life.state.status) == ([], "starting")
