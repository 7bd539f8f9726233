import json
from datetime import UTC, datetime

import pytest

from watchdog.reports.sample_csv import CsvError, read
from watchdog.reports.smi_log import LogOptions

START = 1798200000
UTILS = [[100, 0, 37], [99, 0, 0], [0, 5, 100], [100, 100, 100], [0, 0, 100]]
COLUMNS = {
    "timestamp": lambda at, gpu, util: f"{datetime.fromtimestamp(at, UTC):%Y/%m/%d %H:%M:%S.%f}"[:-3],
    "name": lambda at, gpu, util: "NVIDIA H100 80GB HBM3",
    "count": lambda at, gpu, util: "3",
    "index": lambda at, gpu, util: str(gpu),
    "uuid": lambda at, gpu, util: f"GPU-{gpu}f3a",
    "pci.bus_id": lambda at, gpu, util: f"00000000:{gpu}B:00.0",
    "memory.used [MiB]": lambda at, gpu, util: "40960 MiB",
    "power.draw [W]": lambda at, gpu, util: "70.25 W",
    "power.limit [W]": lambda at, gpu, util: "[N/A]",
    "utilization.memory [%]": lambda at, gpu, util: "3 %",
    "utilization.decoder [%]": lambda at, gpu, util: f"{gpu} %",
    "utilization.gpu [%]": lambda at, gpu, util: f"{util} %",
}


def log(*first, utils=UTILS, every=5, apart=0.011, headers=False, start=START):
    names = [*first, "utilization.gpu [%]"]
    lines = []
    for n, cards in enumerate(utils):
        lines += [", ".join(names)] * (headers or not n)
        for gpu, util in enumerate(cards):
            lines.append(
                ", ".join(COLUMNS[name](start + n * every + gpu * apart, gpu, util) for name in names)
            )
    return "\n".join(lines) + "\n"


def utils(text, **options):
    return [[gpu.util for gpu in sample.gpus] for _, sample, _ in read(text.encode(), LogOptions(**options))]


def test_nvidia_smis_names_units_and_times():
    workload, sample, now = next(iter(read(log(*list(COLUMNS)[:-1]).encode(), LogOptions("train-7"))))
    assert (workload.name, workload.gpu_count, now.epoch, sample.interval) == ("train-7", 3, START, 5)
    gpu = sample.gpus[2]
    assert (gpu.index, gpu.util, gpu.mem_mib, gpu.mem_util) == (2, 37, 40960, 3)
    assert (gpu.power_w, gpu.power_limit_w, gpu.encoders) == (70.25, None, 2)


FULL = log("timestamp", "index")
HEADER, *LINES = FULL.splitlines(keepends=True)
LATER = {"utils": UTILS[2:], "start": START + 10}


@pytest.mark.parametrize(
    "text",
    [
        FULL,
        FULL.rstrip(),
        FULL.replace(" [%]", "").replace(" %", ""),
        FULL.replace(", ", ";"),
        "$ nvidia-smi --query-gpu=timestamp,utilization.gpu,index --format=csv -l 5\n" + FULL + "^C\n",
        HEADER + "".join(reversed(LINES)),
        log("timestamp", "uuid"),
        log("timestamp", "pci.bus_id"),
        log("timestamp", "index", headers=True),
        log("timestamp", "index", every=60, apart=3),
        log("timestamp", "name"),
        log("timestamp", apart=0),
        log("timestamp", every=0.1, apart=0.004),
        log("timestamp", every=60, apart=0.6),
        log("timestamp", "index", utils=UTILS[:2]) + log("name", "index", "timestamp", **LATER),
        log("timestamp", "index", utils=UTILS[:2])
        + "2026/12/25 12:00:07.000, "
        + log("timestamp", "index", **LATER),
        log("timestamp", utils=UTILS[:2]) + "2026/12/25 12:00:07.000, 5 %\n" + log("timestamp", **LATER),
    ],
)
def test_logs_as_they_come(text):
    assert utils(text) == UTILS


@pytest.mark.parametrize("columns", [("timestamp", "index"), ("timestamp",)])
def test_a_log_cut_anywhere_in_its_last_round_gives_no_wrong_reading(columns):
    whole, before = log(*columns), log(*columns, utils=UTILS[:-1])
    for end in range(len(before), len(whole) - 1):
        assert utils(whole[:end]) == UTILS[:-1]


@pytest.mark.parametrize(
    ("text", "gpus"),
    [(log("index"), None), (log("count"), None), (log(headers=True), None), (log("name"), 3)],
)
def test_a_log_with_no_times_takes_them_from_every(text, gpus):
    recording = read(text.encode(), LogOptions(every=30, gpus=gpus))
    assert ([now.epoch for _, _, now in recording], recording.notes) == ([0, 30, 60, 90, 120], [])
    assert utils(text, every=30, gpus=gpus) == UTILS


@pytest.mark.parametrize("every", [0.1, 1, 60])
def test_one_gpu_is_not_taken_for_several_where_its_log_pauses(every):
    text = "".join(log("timestamp", utils=[[7]] * 40, every=every, start=START + n * 3600) for n in range(3))
    assert utils(text) == [[7]] * 120


def test_what_was_assumed_or_left_out_is_said():
    assert "taken to be of one GPU" in read(log().encode(), LogOptions(every=1)).notes[0]
    lost = FULL.replace(
        LINES[4], "Unable to determine the device handle for GPU0000:1B:00.0: Unknown Error\n"
    )
    assert read(lost.encode()).notes == ["left out 1 line with no reading, from line 6 on."]
    assert utils(lost) == [UTILS[0], [99, 0], *UTILS[2:]]
    assert utils(FULL.replace("37 %", "[GPU is lost]"))[0] == [100, 0, None]


def test_a_hostname_column_names_the_workloads():
    text = "hostname, " + HEADER + "".join(f"{host}, {line}" for line in LINES for host in "ab")
    assert ([each.name for each, _, _ in read(text.encode())], utils(text)) == (list("aaaaabbbbb"), UTILS * 2)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (log("index"), "no timestamp column. Say how often it was sampled, such as --every"),
        (FULL.replace("utilization.gpu", "fan.speed"), "no column utilization.gpu"),
        ("".join(LINES), "put its --query-gpu list on a first line"),
        (FULL.replace("37 %", "370 %"), 'line 4: utilization.gpu "370 %" is over 100'),
        (HEADER + "".join(f"x, {line}" for line in LINES), "no line fits the header on line 1"),
        (log("timestamp", utils=[[1]] * 40, every=0.01), "Add --gpus N"),
        (FULL + log("index"), "line 17 starts a log that differs"),
        (HEADER, "no rows"),
    ],
)
def test_an_error_names_the_fix(text, said):
    with pytest.raises(CsvError, match=said):
        read(text.encode())


def test_published_captures(samples):
    files = list((samples / "nvidia-smi").glob("*.query-gpu.csv"))
    for file in files:
        gpus = 8 if "x8" in file.name else 1
        [(workload, sample, _)] = read(file.read_bytes(), LogOptions(every=60, gpus=gpus))
        assert (workload.gpu_count, sample.gpus[0].power_w > 0) == (gpus, True)
    assert files


def test_the_command_names_the_workload_after_the_file(world, daemons):
    world.configure(rule=[{"match": {"name": "train-7"}, "usd_per_hour": 10}])
    (file := world.folder / "train-7.csv").write_text(log("index", utils=[[0, 0]] * 35))
    refused = daemons.command("replay", file)
    assert (refused.returncode, "--every" in refused.stderr) == (2, True)
    alert = json.loads(daemons.command("replay", file, "--every", "1m", "--json").stdout)
    assert (alert["time"], alert["workload"], alert["wasted_usd"]) == (1800, "train-7", 5)
    assert daemons.command("replay", file, "--every", "1m").stdout.splitlines()[1].startswith("30 min")


def test_time_out_of_sight_is_not_shown_as_wasted(world, daemons):
    world.configure(rule=[{"match": {}, "usd_per_hour": 10}])
    (file := world.folder / "dark.csv").write_text("utilization.gpu [%]\n" + "[N/A]\n" * 25)
    line = daemons.command("replay", file, "--every", "1m").stdout.splitlines()[1]
    assert ("gpu-unobservable" in line, line.split()[-1]) == (True, "-")
