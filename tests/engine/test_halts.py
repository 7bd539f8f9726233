from tests.support.timeline import Life, busy, gpus, idle


def test_a_machine_that_was_seen_halted_starts_a_new_run_even_under_its_old_id():
    life = Life(gpus(8)).play(busy(5), idle(25))
    life.list(halted=(life.workload.lineage,)).list(life.workload).play(idle(31))
    assert life.told == [(60, "gpu-idle-advisory")]
    assert "It was also idle for 24 min before it restarted" in life.texts[0]
