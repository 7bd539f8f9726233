from tests.support.timeline import Life, busy, failing, gpus, idle, powered
from watchdog.reports.fleet_summary import summary, worst_first
from watchdog.wording.status import workload_row


def row(state, price):
    return {"state": state, "usd_per_hour": price, "gpu_count": 2}


def test_idle_gpus_with_no_price_are_never_counted_as_free():
    assert [
        summary(rows, whole=True)
        for rows in ([row("idle", 4), row("idle", None), row("busy", 9)], [row("idle", None)])
    ] == [
        "3 workloads: 2 idle, 1 busy. The idle ones cost $4.00/h, plus 2 GPUs with no price.",
        "1 workload: 1 idle.",
    ]


def test_worst_first_goes_by_open_alerts_and_then_by_cost():
    def lived(name, cards, price, *stretches, **thresholds):
        life = Life(gpus(cards, usd_per_hour=price), **thresholds).play(*stretches)
        return workload_row(life.tracked) | {"name": name}

    worst_to_best = [
        lived("costly hang", 8, 88, powered(*[(100, 0, 120)] * 8, minutes=40)),
        lived("many unpriced cards", 16, None, idle(40)),
        lived("stray busy sample", 1, 10, idle(40), busy(1)),
        lived("cheap but long", 1, 0.5, idle(200)),
        lived("dear but just paused", 8, 88, busy(5), idle(2)),
        lived("unknown", 8, 88, failing(2)),
        lived("busy", 8, 88, busy(5)),
        lived("ignored", 8, 88, idle(200), ignore=True),
    ]
    assert worst_first(worst_to_best[::-1]) == worst_to_best
