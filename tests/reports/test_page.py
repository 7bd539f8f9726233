"""The page in a real browser."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.released.support import NOW, load_state
from tests.support.browser import DESKTOP, PHONE, chromium
from tests.support.timeline import card
from watchdog.model import Moment, Sample
from watchdog.reports import page
from watchdog.reports.page.timeline import _timeline
from watchdog.reports.period import Period
from watchdog.store.database import Database
from watchdog.store.migration import migrate

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = {
    "train-7": "<script>window.hit=1</script>",
    "wide": "\"'><img src=//h.invalid/x onerror=window.hit=1>",
    "research": "</title></style></svg><b id=hit>{{7*7}}",
    "pod-api": "\u202eevil" + "W" * 300,
    "upload": "<svg onload=window.hit=1>",
}
_TEXTS = {
    "states": "view",
    "workloads": "workload",
    "runs": "workload",
    "alerts": "alert",
    "metadata": "value",
}


def html(folder, by="workload"):
    return page.of_state(folder, Period.up_to_now(NOW - 7 * 86400, NOW), NOW, by)


@pytest.fixture
def folder(tmp_path):
    return load_state(tmp_path / "state").parent


@pytest.fixture
def database(folder):
    with closing(sqlite3.connect(folder / "state.db", isolation_level=None)) as database:
        migrate(database)
        yield database


async def opened(browser, text, file, **options):
    """Fails if the page asks for anything but itself. Its own policy is off, so that the escaping alone is tried."""
    file.write_text(text, encoding="utf-8")
    tab, asked = await browser.new_page(bypass_csp=True, **options), []
    tab.on("request", lambda request: asked.append(request.url))
    await tab.goto(file.as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [file.as_uri()]
    return tab


async def test_hostile_names_stay_text_and_fit_any_screen_in_light_and_dark(tmp_path, folder, database):
    for name, hostile in HOSTILE.items():
        for table, column in _TEXTS.items():
            values = json.dumps(name), json.dumps(hostile)
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", values)
        database.execute("UPDATE totals SET owner = ? WHERE owner = ?", (hostile, name))
    database.execute("UPDATE states SET view = json_set(view, '$.link', 'javascript:window.hit=1')")
    text, backgrounds = html(folder, "label:owner"), set()
    async with chromium() as browser:
        for viewport, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
            tab = await opened(
                browser, text, tmp_path / f"{scheme}.html", viewport=viewport, color_scheme=scheme
            )
            await tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            shown = await tab.inner_text("body")
            assert [name for name in HOSTILE.values() if name not in shown] == [HOSTILE["pod-api"]]
            assert ("evilWWW" in shown, "\u202e" in shown) == (True, False)
            assert await tab.locator("script, img, #hit, [onload], a:not([href^='#'])").count() == 0
            assert await tab.evaluate("window.hit") is None
            assert await tab.evaluate("document.documentElement.scrollWidth") == viewport["width"]
            backgrounds.add(await tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


async def test_it_has_every_part_even_of_the_first_release_s_state(tmp_path, folder):
    async with chromium() as browser:
        tab = await opened(browser, html(folder), tmp_path / "page.html")
        assert await tab.locator(".tiles b").all_inner_texts() == ["$512", "$412", "63%", "-"]
        assert "No daemon is running" in await tab.inner_text(".warning")
        assert (await tab.locator(".fleet tbody bdi").all_inner_texts())[0] == "train-7"
        assert "train-7: 8×H100 still idle for 2 h" in await tab.inner_text("#alerts")
        assert "Cannot list" in await tab.inner_text("#blind")
        assert await tab.locator("#timelines figure").first.locator("svg").count() == 8
        assert await tab.locator(".bar").count() == 2
        idle, work = [
            (await tab.locator(f".bar .{each}").last.bounding_box())["height"] for each in ("idle", "work")
        ]
        assert idle / work == pytest.approx(89.8 / (143.3 - 89.8 - 11), 0.02)
        assert "50 alerts about waste" in await tab.inner_text("#after")


@pytest.mark.parametrize(("days", "unit", "bars"), [(30, "day", 31), (70, "week", 11)])
async def test_a_long_period_is_one_row_of_bars_on_a_phone(tmp_path, folder, database, days, unit, bars):
    database.execute(
        """INSERT OR IGNORE INTO totals (hour, run, held, idle, unobserved, unpriced_idle, wasted_usd)
        SELECT hour - 24 * value, run, held, idle, 0, 0, 0 FROM totals, json_each(?)""",
        (json.dumps([*range(1, 80)]),),
    )
    text = page.of_state(folder, Period.up_to_now(NOW - days * 86400, NOW), NOW)
    async with chromium() as browser:
        tab = await opened(browser, text, tmp_path / "page.html", viewport=PHONE)
        tops = await tab.locator(".bar").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().top)"
        )
        assert (len(tops), len(set(tops)), f"held, by {unit}" in text) == (bars, 1, True)


def test_ten_thousand_workloads_are_all_there_in_a_small_page(folder, database):
    database.execute("""
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
        INSERT INTO states SELECT n, state, json_set(view, '$.id', n, '$.name', 'job-' || n), NULL
        FROM numbers, states WHERE id = 'host:dgx'
    """)
    text = html(folder)
    assert (text.count(">job-"), len(text.encode()) < 10**6) == (10_000, True)


def test_one_busy_sample_does_not_contradict_an_open_alert(folder, database):
    episode = {
        "condition": "idle",
        "alert": "loud",
        "clearing": False,
        "seconds": 7200,
        "gpu_hours": 16,
        "wasted_usd": 9,
    }
    database.execute(
        "UPDATE states SET view = json_set(view, '$.state', 'busy', '$.conditions', json(?)) WHERE id LIKE 'gcp:1001:%'",
        (json.dumps([episode]),),
    )
    row = " ".join(html(folder).partition("<bdi>train-7</bdi>")[2].partition("</tr>")[0].split())
    assert '>idle</span> <span class="whole">2 h</span> <small>its latest sample:' in row


async def test_an_empty_state_is_not_shown_as_an_empty_fleet(tmp_path):
    await (await Database.open(tmp_path)).aclose()
    text = html(tmp_path)
    for words in ("No sweep has finished yet.", "No workloads are known.", "No GPU time was recorded"):
        assert words in text


def test_a_timeline_tells_work_from_idleness_from_no_reading():
    minutes = {minute: 80 if minute < 30 else 0 for minute in (*range(60), *range(90, 120))}
    samples = [(Sample((card(0, util), card(1, None))), Moment(60 * at, 0)) for at, util in minutes.items()]
    assert _timeline({}, samples, 5).cards == [[(0, 30, 80, False), (30, 30, 0, True), (90, 30, 0, True)], []]
