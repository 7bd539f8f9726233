from watchdog.reports.fleet_summary import summary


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
