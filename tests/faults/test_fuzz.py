"""Each parser returns a value or raises its own error, and nothing else."""

import contextlib
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.timeline import Life, gpus
from watchdog.config.values import parse_duration
from watchdog.errors import WatchdogError
from watchdog.lanes.slurm import json_listing, queue, text_listing
from watchdog.lanes.slurm.job import Job
from watchdog.lanes.slurm.notation import MOST_HOSTS, expand_hosts, parse_gres
from watchdog.model import Endpoint, Share
from watchdog.notify.markup import as_html
from watchdog.notify.wording import word
from watchdog.policy.contention import blocked
from watchdog.probe import reading, steps
from watchdog.probe.attribution import sample_of
from watchdog.probe.nvidia_smi import FIELDS
from watchdog.probe.phase_log import phase_in
from watchdog.reports import sample_csv
from watchdog.store import sample_codec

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
    st.sampled_from(["0", "1", "100", "0", "Enabled", "ERR!"]) | st.sampled_from(ODD), len(FIELDS), ", "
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
    assert all(as_html(word(alert)) for _, alert in life.alerts)
    assert len(sample_codec.decode(0, sample_codec.encode(sample, None, life.now))[0].gpus) == len(
        sample.gpus
    )


@fuzz
@given(soup("0: ", "node a", "exit ", "\n", "\n0: exit 0\n", "0: node a\n", "\n[phase="))
def test_step_output_and_phases(text):
    assert isinstance(steps.parse(text, "1")[0], dict)
    assert len(phase_in(text, 5) or "") <= 64


@fuzz
@given(soup("n", "[", "]", "-", ",", "[1-9]", "[0-99999]", "gpu", ":", "(IDX:", ")", "gpu:1(IDX:", "shard"))
def test_host_lists_and_gres(text):
    with contextlib.suppress(WatchdogError):
        assert len(expand_hosts(text)) <= MOST_HOSTS
    with contextlib.suppress(WatchdogError):
        assert all(index >= 0 for index in parse_gres(text).indexes)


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
    listing = text_listing.add_detail([Job("1", "1", "a", "u", 1, "n", ())], text)
    assert len(listing.jobs) + len(listing.unread) == 1
    for parse in (lambda: text_listing.parse_jobs(text, "X"), lambda: json_listing.parse(text)):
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
def test_the_slurm_queue(cells, nodes):
    cluster = queue.cluster(queue.parse_pending(";".join(["Resources", *cells, ""]), ";"), nodes, ";")
    assert all(each.gpus > 0 for each in (*cluster.waiting, *cluster.nodes))
    assert blocked(cluster, [], 1e12, 0) == ([], [])
