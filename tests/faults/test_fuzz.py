"""Each parser returns a value or raises its own error, and nothing else."""

import contextlib
import math
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.slurm_output import detailed, json_jobs, queue_of, text_jobs
from tests.support.standins.telegram import render
from tests.support.timeline import Life, gpus
from watchdog.config.values import parse_duration
from watchdog.destinations.telegram.markup import as_html
from watchdog.errors import WatchdogError
from watchdog.lanes.slurm.job import Job
from watchdog.lanes.slurm.notation import MOST_HOSTS, expand_hosts, parse_gres
from watchdog.model import Endpoint, Placed, Share
from watchdog.policy.placement import blocked
from watchdog.probe import reading, steps
from watchdog.probe.attribution import sample_of
from watchdog.probe.nvidia_smi import FIELDS
from watchdog.probe.phase_log import phase_in
from watchdog.reports import sample_csv
from watchdog.store import sample_codec
from watchdog.wording.alerts import word
from watchdog.wording.message import plain_text

ODD = [
    "",
    " ",
    "\n",
    "\0",
    "0",
    "1",
    "100",
    "-1",
    "1.5",
    "9" * 9,
    "9" * 400,
    "9" * 5000,
    "²",
    "٣",
    "nan",
    "1e999",
    "\ufffd",
    "[N/A]",
]
fuzz = settings(max_examples=250)


def soup(*words, most=12):
    """Text made of a format's own words, which gets much further into a parser than random text."""
    return st.lists(
        st.sampled_from([*words, *ODD]) | st.sampled_from(words) | st.text(max_size=3), max_size=most
    ).map("".join)


def table(cell, width, separator):
    return st.lists(st.lists(cell, min_size=width, max_size=width).map(separator.join), max_size=4).map(
        "\n".join
    )


ROWS = table(
    st.sampled_from(["0", "1", "100", "0", "Enabled", "ERR!", "<b>", "&lt;"]) | st.sampled_from(ODD),
    len(FIELDS),
    ", ",
)
COUNTERS = soup(
    "/proc/stat:cpu ",
    "/cpu.max:",
    "/dev: eth0:",
    "/job_1/cpu.stat:",
    "/io.stat:rbytes=",
    "1 2 3 4 5 6 7 8 9 ",
    "0 ",
    "\n",
)
REPLIES = st.fixed_dictionaries(
    {"gpus": ROWS, "gpus.exit": st.sampled_from(["0", "0", *ODD])},
    optional={"counters": COUNTERS, "apps": ROWS, "apps.exit": st.just("0")}
    | dict.fromkeys(("uptime", "cores", "people", "job", "minors"), st.sampled_from(ODD)),
)


@fuzz
@given(REPLIES, REPLIES, st.sampled_from([None, (0,), (0, 1)]))
def test_probe_output_all_the_way_to_a_message(first, second, indexes):
    seen = reading.parse(second, FIELDS, reading.parse(first, FIELDS).counters)
    sample = sample_of([(Share(Endpoint("a", "a"), indexes, "1"), seen)], phase_in(second["gpus"], 0), 60)
    life = Life(gpus(None), advisory_after=1, hang_after=1, partial_after=1, unobservable_after=1).play(
        [lambda _: sample] * 3
    )
    for _, alert in life.alerts:
        # It raises on markup or a length that Telegram would refuse.
        shown = render(as_html(word(alert)), {"parse_mode": "HTML"})
        assert shown == plain_text(word(alert))
        assert shown.endswith(f"\n[{alert.kind}]")
    assert len(sample_codec.decode(0, sample_codec.encode(sample, None, life.now))[0].gpus) == len(
        sample.gpus
    )


@fuzz
@given(
    soup(
        "0: ",
        "node a",
        "exit ",
        "\n",
        *(f"\n{n}: {line}\n" for n in "01" for line in (f"node n{n}", "exit 0")),
    )
)
def test_step_output_has_readings_only_of_nodes_whose_task_finished(text):
    lines = [found.groups() for line in text.splitlines() if (found := re.match(" *([0-9]+): (.*)", line))]
    finished = {task for task, said in lines if said.startswith("exit ")}
    named = {
        said.removeprefix("node ") for task, said in lines if task in finished and said.startswith("node ")
    }
    readings, _ = steps.parse(text, "7")
    assert readings.keys() <= named
    assert bool(readings) == bool(named)
    assert all(each.job == "7" for each in readings.values())


@fuzz
@given(st.sampled_from(["4", "5", "6"]) | st.sampled_from(ODD), soup("train", "\n[phase=", "\x1b", most=3))
@example("5", "x" * 65)
def test_a_phase_is_short_printable_and_from_this_run(changed, rest):
    if phase := phase_in(f"{changed}\n[phase={rest}", 5):
        assert len(phase) <= 64
        assert phase.isprintable()
        assert int(changed) >= 5


@fuzz
@given(soup("n", "[", "]", "-", ",", "[1-9]", "[0-99999]", "gpu", ":", "(IDX:", ")", "gpu:1(IDX:", "shard"))
@example("n[0-99999][1-2]")
def test_host_lists_and_gres(text):
    with contextlib.suppress(WatchdogError):
        hosts = expand_hosts(text)
        assert len(hosts) <= MOST_HOSTS
        assert not re.search(r"[][,\s]", "".join(hosts))
    with contextlib.suppress(WatchdogError):
        parse_gres(text)


@fuzz
@given(st.integers(1, 4), soup("0", "0-1", "2-3", "0,", "-", ",", "N/A", most=3))
def test_gres_gives_as_many_gpus_as_it_counts_or_says_why_not(count, indexes):
    with contextlib.suppress(WatchdogError):
        held = parse_gres(f"gpu:h100:{count}(IDX:{indexes})")
        assert len(held.indexes) == count or held.obstacle


@fuzz
@given(
    soup(
        "JobId=1 JobName=a\n   UserId=",
        "\n     Nodes=n",
        " GRES=gpu",
        "\n   MinCPUsNode=",
        "[",
        "X",
        "X1X1XRUNNINGX" + "aX" * 9,
        '{"jobs": [',
        '{"job_id": 1',
        '{"errors": ',
        "]",
        "}",
    )
)
def test_slurm_listings(text):
    listing = detailed([Job("1", "1", "a", "u", 1, "n", ())], text)
    assert len(listing.jobs) + len(listing.unread) <= 1
    for parse in (lambda: text_jobs(text, "X"), lambda: json_jobs(text)):
        with contextlib.suppress(WatchdogError):
            parse()


@fuzz
@given(soup("h", "ms", " min", ".", "d", most=5))
def test_durations(text):
    try:
        assert 0 <= parse_duration(text) < math.inf
    except ValueError as error:
        assert "Write" in str(error)


@fuzz
@given(
    table(
        st.sampled_from(["0", "1", "50"])
        | soup('"', "2026-12-25", "T00:00", "+99", "0001-01-01", ",", "%", most=3),
        5,
        ",",
    ),
    st.binary(max_size=3),
)
def test_csv(rows, tail):
    with contextlib.suppress(sample_csv.CsvError):
        assert all(
            math.isfinite(now.epoch)
            for _, _, now in sample_csv.read(f"time,workload,gpu,util,mem_mib\n{rows}".encode() + tail)
        )


GRES = soup("gpu", "gres/", "gpu:2", ":", "a100", ":(null)", ",", "(IDX:0)", "&", "|", "idle", most=4)


@fuzz
@given(st.lists(GRES, min_size=11, max_size=11), table(GRES, 7, ";"))
@example(["u", "1", "1", "1", "1", "gpu:2", "", "", "p", "", "job"], "n;p;alloc;gpu:2;gpu:2;;")
@example(
    ["u", "1", "1", "1", "1", "gpu:4", "", "", "p", "", "job"], "n;p;alloc;gpu:2;gpu:2;;\nm;p;idle;gpu:0;;;"
)
def test_the_slurm_queue(cells, nodes):
    cluster = queue_of(";".join(["Resources", *cells, ""]), nodes, ";")
    assert all(each.gpus > 0 for each in (*cluster.waiting, *cluster.nodes))
    # One idle workload holds every GPU that is in use.
    holder = gpus(1, placement=tuple(Placed(node.name, node.used, node.kind) for node in cluster.nodes))
    victims, in_the_way = blocked(cluster, [holder], 1e12, 0)
    assert bool(victims) == bool(in_the_way)
    assert all(each.gpus <= sum(max(node.gpus, node.used) for node in cluster.nodes) for each in victims)
