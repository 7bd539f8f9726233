import csv
import json
import sqlite3
import time
from contextlib import aclosing, closing
from datetime import UTC, date, datetime

import pytest
from click.testing import CliRunner

from tests.released.support import NOW as RELEASED_NOW
from tests.released.support import load_state
from watchdog.cli import report as report_command
from watchdog.model import Alert, Condition, Moment, Outcome, Subject, Tier, Workload
from watchdog.model.facts import Digest, Fault, Idle, LowUse, Resolved
from watchdog.model.reasons import Problem
from watchdog.policy.waste import Waste
from watchdog.reports import bill
from watchdog.reports.period import calendar
from watchdog.store.database import Database
from watchdog.store.reader import StateReader
from watchdog.store.recovery import open_or_recover
from watchdog.store.store import Store
from watchdog.wording.bill import digest
from watchdog.wording.message import plain_text

NOW = datetime(2026, 3, 18, 12, 30, tzinfo=UTC).timestamp()  # A Wednesday.
DAY = 86400
HOURS = [
    # name, owner, GPUs, price, waste, days ago
    ("train", "ml", 8, 80, [("idle", 8)], 1),
    ("train", "ml", 8, 80, [("partial", 2)], 2),
    ("train", "ml", 8, 80, None, 3),
    ("=cmd();+1", "ml", 4, None, [("hung", 4)], 1),
    ("busy", None, 1, 2, [], 1),
    ("slow", "web", 2, 10, [("low-use", 1.5)], 4),
    ("train", "ml", 8, 80, [("crash-loop", 8)], 10),
    ("train", "ml", 8, 80, [("idle", 8)], 20),
]
GROUPINGS = ("workload", "owner", "lane", "day", "week", "cause", "label:example.org/team", "label:none")


@pytest.fixture
def zone(monkeypatch):
    def use(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    use("UTC")
    yield use
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def report(tmp_path, monkeypatch, zone):
    (config := tmp_path / "config.toml").write_text('state_dir = "state"')

    def report(*arguments, now=NOW, status=0):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now)
            done = CliRunner().invoke(report_command.command, [*arguments, "--config", str(config)])
        assert done.exit_code == status, done.exception
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return report


@pytest.fixture
async def store(tmp_path):
    async with aclosing(await Database.open(tmp_path / "state")) as database:
        yield (await Store.load(database))[0]


async def save(store):
    store.history.flush()
    await store.writes.commit()
    assert store.writes.error is None


@pytest.fixture
async def fleet(store):
    for name, owner, count, price, waste, days in HOURS:
        labels = {"example.org/team": owner} if owner else {}
        workload = Workload(
            f"{name}:{days}",
            name,
            "gcp",
            name,
            owner=owner,
            labels=labels,
            gpu_count=count,
            usd_per_hour=price,
        )
        store.history.describe(workload)
        waste = waste and [Waste(*each, 3600) for each in waste]
        store.history.count(workload, waste, 3600, Moment(NOW - days * DAY, 0))
    await save(store)


def columns(found, *names):
    return [tuple(row[name] for name in names) for row in found["rows"]]


def assert_adds_up(found):
    for name, total in found["total"].items():
        assert sum(row[name] or 0 for row in found["rows"]) == pytest.approx(total or 0, abs=0.01), name


def test_json_by_owner(report, fleet):
    found = report("--json", "--by", "owner")
    assert [list(row.values()) for row in found["rows"]] == [
        ["ml", 28, 14, 8, 4, 100, 240, 0, 4],
        ["web", 2, 0, 0, 0, 0, 10, 1.5, 0],
        [None, 1, 0, 0, 0, 0, 2, 0, 0],
    ]
    assert (found["total"]["wasted_usd"], found["previous"]["wasted_usd"]) == (100, 80)
    assert report("--json", "--since", "30d")["total"]["wasted_usd"] == 260


async def test_totals_that_are_saved_piecemeal_are_each_counted_once(report, store):
    jobs = [Workload(f"job{n}", f"job{n}", "slurm", f"job{n}", gpu_count=1) for n in range(4500)]
    for job in jobs:
        store.history.describe(job)
        store.history.count(job, [Waste("idle", 1, 3600)], 3600, Moment(NOW - DAY, 0))

    async def saved():
        await store.writes.commit()
        return columns(report("--json", "--by", "cause"), "cause", "idle_gpu_hours")[0]

    store.history.flush({"job7", "job4000"})
    assert await saved() == ("idle", 2)
    for _ in range(2):
        await store.history.flush_in_turns()
        assert await saved() == ("idle", 4500)
    assert report("--json")["total"]["idle_gpu_hours"] == 4500


@pytest.mark.parametrize("by", GROUPINGS)
def test_every_grouping_adds_up_to_the_same_total(report, fleet, by):
    found = report("--json", "--since", "30d", "--by", by)
    assert (found["by"], found["total"]) == (by, report("--json", "--since", "30d")["total"])
    assert_adds_up(found)


def test_by_cause_low_use_is_neither_idle_nor_wasted(report, fleet):
    assert columns(
        report("--json", "--by", "cause"), "cause", "idle_gpu_hours", "wasted_usd", "spent_usd"
    ) == [
        ("idle", 8, 80, 80),
        ("partial", 2, 20, 20),
        ("hung", 4, None, None),
        ("low-use", 0, 0, 7.5),
        (None, 0, 0, 144.5),
    ]


def test_by_label_day_and_week(report, fleet):
    by_label = report("--json", "--by", "label:example.org/team")
    assert columns(by_label, "label", "held_gpu_hours") == [("ml", 28), ("web", 2), (None, 1)]
    assert columns(report("--json", "--by", "day"), "day", "held_gpu_hours") == [
        ("2026-03-14", 2),
        ("2026-03-15", 8),
        ("2026-03-16", 8),
        ("2026-03-17", 13),
    ]
    by_week = report("--json", "--by", "week")
    assert columns(by_week, "week", "held_gpu_hours") == [("2026-03-09", 10), ("2026-03-16", 21)]
    assert "No workload has that label" in report("--by", "label:taem")


@pytest.mark.parametrize(
    ("name", "lengths"), [("Europe/Berlin", [24, 23, 24]), ("Asia/Kolkata", [24, 24, 24])]
)
def test_days_are_local_and_meet(zone, name, lengths):
    zone(name)
    start, stop = (int(time.mktime((2026, 3, day, 0, 0, 0, 0, 0, -1)) // 3600) for day in (28, 31))
    days = list(calendar(range(start, stop), "day"))
    assert [(day, len(hours)) for day, hours in days] == [
        (date(2026, 3, 28 + number), length) for number, length in enumerate(lengths)
    ]


def test_ranges_that_meet_count_each_hour_once_and_previous_is_the_range_before(report, fleet):
    cut = "2026-03-17T12:10"  # Within the hour of three workloads.
    early, late = report("--json", "--since", "30d", "--until", cut), report("--json", "--since", cut)
    assert (early["until"], early["total"]["held_gpu_hours"], late["total"]["held_gpu_hours"]) == (
        late["since"],
        40.5,
        6.5,
    )
    week = report("--json", "--since", "2026-03-09", "--until", "2026-03-16")
    assert week["previous"] == report("--json", "--until", "2026-03-09")["total"]
    assert report("--json", "--since", str(week["since"]), "--until", str(week["until"])) == week


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--since yesterday", "Write one like 7d"),
        ("--until 2026-13-01", "is not a time"),
        ("--since 1d --until 2d", "after the end"),
        ("--since 20m --until 10m", "same hour"),
        ("--by team", "label:team"),
        ("--by label:", "label:team"),
        ("--csv --html page.html", "only one"),
    ],
)
def test_bad_arguments_name_the_fix(report, arguments, words):
    assert words in report(*arguments.split(), status=2)


def test_the_table_shows_unpriced_hours_as_hours_and_the_change(report, fleet):
    lines = [" ".join(line.split()) for line in report().splitlines()]
    assert lines[1:7] == [
        "train gcp ml 24.0 10.0 42% 0 8.0 $240 $100",
        "=cmd();+1 gcp ml 4.0 4.0 100% 0 0 - 4.0 GPU-h unpriced",
        "slow gcp web 2.0 0 0% 1.5 0 $10 $0.00",
        "busy gcp - 1.0 0 0% 0 0 $2.00 $0.00",
        "Total 31.0 14.0 45% 1.5 8.0 $252 $100 + 4.0 GPU-h unpriced",
        "Period before 8.0 8.0 100% 0 0 $80 $80",
    ]
    assert "Against the period before: spend up 215%, waste up 25%, idle share from 100% to 45%." in lines


def test_no_change_is_claimed_against_a_period_that_was_only_partly_watched(report, fleet):
    text = report("--since", "15d")
    assert ("The history begins on 2026-02-26" in text, "Against" in text) == (True, False)


def test_no_csv_cell_is_a_formula_and_new_columns_are_last(report, fleet):
    head, _, row, *_ = csv.reader(report("--csv").splitlines())
    assert row == ["'=cmd();'+1", "gcp", "ml", "4", "4", "0", "4", "", "", "", "0", "4"]
    assert head[-4:] == ["provider_id", "spent_usd", "low_use_gpu_hours", "unpriced_gpu_hours"]


async def test_what_a_long_table_leaves_out_is_summed_up_and_its_low_use_named(report, store):
    for number in range(30):
        workload = Workload(
            f"w{number}", f"w{number}", "gcp", f"w{number}", gpu_count=1, usd_per_hour=number + 1
        )
        store.history.describe(workload)
        store.history.count(workload, [Waste("idle" if number else "low-use", 1, 3600)], 3600, Moment(NOW, 0))
    await save(store)
    text = " ".join(report().split())
    assert "5 more 5.0 4.0 80% 1.0 0 $15 $14 Total" in text
    assert "Most low use: w0 (1.0)." in text


async def test_waste_that_is_recognised_late_goes_to_the_hours_in_which_it_arose(report, store):
    workload = Workload("w", "w", "gcp", "w", gpu_count=2, usd_per_hour=6)
    store.history.describe(workload)
    store.history.count(workload, [], 13 * 3600, Moment(NOW - 60, 0))
    await save(store)
    store.history.count(workload, [Waste("hung", 2, 60), Waste("hung", 2, 13 * 3600)], 60, Moment(NOW, 0))
    await save(store)
    found = report("--json", "--by", "day")
    assert columns(found, "day", "idle_gpu_hours") == [
        ("2026-03-17", 1),
        ("2026-03-18", pytest.approx(25.0333, 1e-4)),
    ]
    assert found["total"]["wasted_usd"] == found["total"]["spent_usd"]


def test_the_digest_carries_spend_and_trend(tmp_path, fleet):
    with StateReader(tmp_path / "state") as reader:
        facts = Digest(bill.summary(reader, 7 * DAY, NOW))
    assert plain_text(digest(facts)).splitlines() == [
        "🧾 Wasted in the last 7 d: $100 + 4.0 GPU-h unpriced",
        "Spent: $252 + 4.0 GPU-h unpriced",
        "14.0 of 31.0 GPU-hours idle (45%), 1.5 more in low use, 8.0 unobserved",
        "Against the 7 d before: spend up 215%, waste up 25%, idle share from 100% to 45%",
        "• train · ml: $100",
        "• =cmd();+1 · ml: 4.0 GPU-h unpriced",
    ]


async def test_what_followed_alerts(report, store, fleet):
    def tell(name, hours_ago, facts, usd, tier=Tier.QUIET):
        store.outbox.add(
            Alert(NOW - hours_ago * 3600, Subject(name, name, "gcp", name), facts, tier, wasted_usd=usd), {}
        )

    is_idle = Idle(cpu_only_phase=False)
    for name, began, ended, outcome in (
        ("fixed", 50, 49, Outcome.WORKING),
        ("gone", 40, 37, Outcome.ENDED),
        ("ignored", 30, 10, Outcome.REMOVED),
        ("earlier", 200, 5, Outcome.WORKING),
    ):
        tell(name, began, is_idle, 5)
        tell(name, ended + 0.5, is_idle, 8, Tier.LOUD)
        tell(name, ended, Resolved(Condition.IDLE, outcome), 10)
    tell("open", 3, is_idle, 7)
    tell("slow", 3, LowUse(5, 3600, 0.5, 0.9), 1000)
    tell("broken", 3, Fault(Problem("no waste")), None)
    await save(store)
    assert report("--json")["alerts"] == {
        "raised": 9,
        "loud": 4,
        "episodes": 5,
        "working_again": 1,
        "ended": 1,
        "closed_otherwise": 1,
        "open": 2,
        "median_seconds_to_end": 7200,
        "longest_seconds_to_end": 10800,
        "usd_at_first_alert": 10,
        "usd_at_end": 20,
        "unpriced_gpu_hours_at_end": 0,
        "wasted_usd": 37,
    }
    text = report("--since", "100d")
    assert ("The report's $260 also has" in text, "kept for 90 d" in text, "sav" in text) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("by", GROUPINGS)
async def test_format_1_reads_the_same_before_and_after_its_migration(tmp_path, report, by):
    folder = load_state(tmp_path / "state").parent
    before = report("--json", "--by", by, now=RELEASED_NOW)
    await (await open_or_recover(folder)).aclose()
    assert report("--json", "--by", by, now=RELEASED_NOW) == before
    assert_adds_up(before)
    assert (before["total"]["low_use_gpu_hours"], round(before["total"]["spent_usd"])) == (None, 512)
    if by == "cause":
        assert columns(before, "cause", "idle_gpu_hours") == [("unknown", 91.5), (None, 0)]


async def test_an_hour_that_both_formats_have_a_part_in(tmp_path, report):
    folder = load_state(tmp_path / "state").parent
    async with aclosing(await open_or_recover(folder)) as database:
        store, records, _ = await Store.load(database)
        [train] = (each.listed for each in records.workloads if each.listed.name == "train-7")
        store.history.count(train, [Waste("idle", 8, 450)], 450, Moment(RELEASED_NOW, 0))
        await save(store)
    found = report("--json", "--by", "cause", now=RELEASED_NOW)
    assert columns(found, "cause", "idle_gpu_hours") == [("unknown", 91.5), ("idle", 1), (None, 0)]
    assert_adds_up(found)


def test_a_run_that_cannot_be_read_keeps_its_totals(tmp_path, report, fleet):
    with closing(sqlite3.connect(tmp_path / "state/state.db")) as database, database:
        database.execute("UPDATE runs SET workload = '{' WHERE id = 'train:1'")
    found = report("--json")
    assert columns(found, "workload", "wasted_usd")[:2] == [("unknown", 80), ("train", 20)]
    assert_adds_up(found)
