from tests.support.timeline import Life, gpus, idle
from watchdog.engine.records import Records
from watchdog.policy.state import PreviousRun


def phase_after(life, stated):
    return life.change(stated_phase=stated).play(idle()).state.phase.name


def test_a_logged_phase_is_remembered_when_it_scrolls_away():
    assert Life(gpus(1)).play(idle(1, "upload"), idle(5)).state.phase.name == "upload"


def test_a_stated_phase_outranks_the_log_and_outlasts_a_failed_read():
    life = Life(gpus(1)).play(idle(1, "logged"))
    assert [phase_after(life, stated) for stated in ("stated", None, "")] == ["stated", "stated", "logged"]


def test_a_stated_phase_is_unknown_after_a_restart_until_it_changes():
    first = Life(gpus(1, stated_phase="upload")).play(idle())
    second = first.change(stated_phase=None).restart()
    said = [phase_after(second, stated) for stated in (None, "upload", "train", "upload")]
    assert said == [None, None, "train", "upload"]


def test_a_machine_first_seen_halted_has_a_stale_phase_whatever_it_is():
    life = Life(gpus(1), Records(previous_runs={"w": PreviousRun(0)}))
    assert [phase_after(life, stated) for stated in ("done", "done", "setup")] == [None, None, "setup"]


def test_booting_for_the_first_time_is_no_restart():
    life = Life(gpus(1, stage="booting"))
    assert phase_after(life.change(id="w:2", stage="running"), "setup") == "setup"
