import pytest

from tests.simulation import faults
from tests.simulation.promises import Broken
from tests.simulation.simulation import Simulation

# Each fault, with a seed and the days in which it shows, and what the simulation then says.
TEETH = [
    (faults.no_freshness, 2, 0.8, "is unseen, with no alert"),
    (faults.a_gap_is_not_reported, 4, 1, "a gap was not reported"),
    (faults.an_absence_is_believed_at_once, 4, 1, "is not ended"),
    (faults.a_rename_loses_clocks, 4, 1, "is not turned-off"),
    (faults.a_comeback_loses_its_state, 53, 0.4, "came back without its idle clock"),
    (faults.no_hysteresis, 6, 0.7, "flaps, and raises a storm"),
    (faults.one_good_sample_resets_a_failure, 10, 0.4, "is mostly blind, with no alert"),
    (faults.a_restart_drops_the_outbox, 4, 1, "is stuck"),
    (faults.a_webhook_is_treated_as_a_chat, 2, 0.8, "lost or out of order at hook"),
    (faults.one_outage_holds_up_every_destination, 4, 1, "delayed at chat"),
]


@pytest.mark.parametrize(("seed", "days"), [(1, 0.3), (3, 2), (7, 2), (15, 1)])
def test_the_promises_hold(seed, days):
    counts = Simulation(seed, days).run()
    assert counts["delivered"] > counts["resolved"] > 0


@pytest.mark.parametrize(("seed", "days"), sorted({(seed, days) for _, seed, days, _ in TEETH}))
def test_the_promises_hold_where_a_fault_would_show(seed, days):
    assert Simulation(seed, days).run()["delivered"]


@pytest.mark.parametrize(("fault", "seed", "days", "said"), TEETH)
def test_a_fault_that_is_put_back_is_found(monkeypatch, fault, seed, days, said):
    fault(monkeypatch)
    with pytest.raises(Broken, match=rf"^seed {seed}: .*{said}.*\n  day "):
        Simulation(seed, days).run()
