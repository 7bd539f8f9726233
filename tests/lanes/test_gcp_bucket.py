"""Runs' logs as they are really stored, and run prefixes as they are really typed."""

import gzip
import json
import random

import pytest

from watchdog.demo.server import Reply
from watchdog.lanes.gcp.run_log import scrubbed
from watchdog.transport import http

RUN = "gs://results/runs/a"
LAST = "ModuleNotFoundError: No module named 'cv2'"
# It packs badly, so that even its packed form is longer than the tail that is asked for.
LOG = f"{random.Random(1).randbytes(60_000).hex(chr(10), 30)}\n{LAST}\n".encode()


@pytest.fixture
async def project(world, lane):
    return await lane(gcp=[world.gcp_table()])


@pytest.mark.parametrize("may_unpack", [True, False, None], ids=["transcoded", "no-transform", "unmarked"])
@pytest.mark.parametrize(
    "stored",
    [
        gzip.compress(LOG),
        gzip.compress(LOG[-200:]),
        gzip.compress(LOG[:9000]) + gzip.compress(LOG[9000:]),
        gzip.compress(LOG)[:-8],
    ],
    ids=["long", "short", "appended", "cut"],
)
async def test_a_gzipped_log_reads_as_a_plain_one(world, project, stored, may_unpack):
    world.gcp.upload(f"{RUN}/vm.log", stored)
    if may_unpack is not None:
        world.gcp.encodings["results/runs/a/vm.log"] = may_unpack
    tail = await project.lane.bucket.log_tail(RUN)
    assert tail[-3:] == LOG.decode().splitlines()[-3:]


async def test_a_gzipped_exit_code_is_read(world, project):
    world.gcp.upload(f"{RUN}/exit_code.txt", gzip.compress(b"137\n"))
    world.gcp.encodings["results/runs/a/exit_code.txt"] = False
    assert (await project.lane.bucket.files(RUN, None)).exit_code == 137


async def test_a_server_that_ignores_the_range_still_gives_the_tail(world, project, monkeypatch):
    await project.discover()
    monkeypatch.setattr(http, "LARGEST_REPLY", len(LOG) // 2)
    world.gcp.outage = Reply(200, LOG)
    assert (await project.lane.bucket.log_tail(RUN))[-1] == LAST


@pytest.mark.parametrize(
    ("text", "prefix"),
    [
        (" gs://results/runs/a/\n", RUN),
        ("gs://results/my runs/a", "gs://results/my runs/a"),
        ("results/runs/a", None),
        ("s3://results/runs/a", None),
        ("gs://$BUCKET/a", None),
        ('"gs://results/runs/a"', None),
        ("https://storage.googleapis.com/results/a?signature=hush", None),
    ],
)
async def test_a_prefix_is_followed_or_remarked_on(world, project, text, prefix):
    world.gcp.add_vm(
        "a", "a", "e2-small", metadata={"items": [{"key": "benchmark-run-prefix", "value": text}]}
    )
    listing = await project.discover()
    remark = "a: the metadata benchmark-run-prefix is not a prefix like gs://bucket/runs/1234, so no run is followed. Correct it."
    assert (listing.machines[0].run_prefix, listing.remarks) == (prefix, () if prefix else (remark,))


def test_doctor_names_a_bad_prefix_in_metadata_or_in_a_run_file(world, daemons):
    world.gcp.add_vm(
        "a", "a", "e2-small", metadata={"items": [{"key": "benchmark-run-prefix", "value": "runs/a"}]}
    )
    (world.folder / "run.json").write_text('{"run_prefix": "runs/b"}')
    world.configure(gcp=[world.gcp_table(run_files="run.json")])
    said = daemons.command("doctor").stdout
    assert ("a: the metadata benchmark-run-prefix" in said, "run.json has no run_prefix" in said) == (
        True,
        True,
    )


def test_tokens_of_others_in_a_log_are_hidden_even_where_a_line_is_cut(world, daemons):
    tokens = ["ya29.a0-" + "x_" * 40, "rpa_" + "X" * 40, "1234567:" + "x-" * 18]
    lines = [f"got {token} back" for token in tokens]
    assert scrubbed(lines) == ["got [hidden] back"] * 3
    world.gcp.upload(f"{RUN}/FAILED", "")
    world.gcp.upload(f"{RUN}/vm.log", "\n".join([*lines, f"{'.' * 484} {tokens[0]}"]))
    world.configure(gcp=[world.gcp_table()])
    shown = json.loads(daemons.command("triage", RUN, "--json").stdout)["log_tail"]
    assert shown == [*scrubbed(lines), f"{'.' * 484} [hidden]"]
