import pytest

from watchdog.reports.sample_csv import CsvError, read

HEADER = "time,workload,gpu,util,mem_mib,power_w,phase,usd_per_hour\n"
ROWS = [
    "1798200000,a,0,1.5,40960,70.25,up,9.5\n",
    "1798200000,a,1,,0,,up,9.5\n",
    "1798200060,a,0,99,40960,650,,9.5\n",
]
CLEAN = HEADER + "".join(ROWS)


def test_accents_as_macos_stores_them_are_the_same_name():
    assert {each.name for each, _, _ in read(CLEAN.replace(",a,", ",a\u0308,").encode())} == {"ä"}


def test_a_clean_file():
    (workload, first, at), (_, second, _) = read(CLEAN.encode())
    assert (workload.gpu_count, workload.usd_per_hour, at.epoch, first.logged_phase) == (
        2,
        9.5,
        1798200000,
        "up",
    )
    assert [(gpu.util, gpu.mem_mib, gpu.power_w) for gpu in first.gpus + second.gpus] == [
        (1.5, 40960, 70.25),
        (None, 0, None),
        (99, 40960, 650),
    ]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", ", ").encode(),
        CLEAN.replace("\n", ",,\n\n").encode(),
        ("GPU export é, December\n\n" + HEADER + "".join(reversed(ROWS))).encode("cp1252"),
        (CLEAN + CLEAN).encode(),
        ("Time,Workload,GPU,Util [%],Mem MiB,Power (W),PHASE,USD per hour\n" + "".join(ROWS)).encode(),
        CLEAN.replace(",1.5,", ',"1,5 %",')
        .replace("70.25", "70.25 W")
        .replace("9.5", "$9.50")
        .replace("40960", "40960 MiB")
        .encode(),
        CLEAN.replace(",1,,", ",1.0,[N/A],").encode(),
        CLEAN.replace("1798200000", "2026-12-25T13:00:00+01:00")
        .replace("1798200060", "2026/12/25 12:01:00.000")
        .encode(),
        CLEAN.replace("1798200000,a,1", "1798200000250,a,1").encode(),
        CLEAN.replace(",99,", ",９９,").replace(",a,1", ",\x1b[32ma\x1b[0m,1").encode(),
        CLEAN.replace("1798200000", "2026-12-25 12:00:00 UTC")
        .replace("1798200060", "2026-12-25 13:01:00.0 +01:00")
        .encode(),
        CLEAN.replace("1798200000", "25.12.2026 12:00").replace("1798200060", "25.12.2026 12:01").encode(),
        CLEAN.replace("1798200000", "46381.5").replace("1798200060", "46381.500694").encode(),
        (HEADER + "UTC,,,%,MiB,W,,$/h\n" + "".join(ROWS)).encode(),
        (HEADER + "[s],name,index,0-100,MiB,W,text,USD\n" + "".join(ROWS)).encode(),
        (CLEAN + "Total,,,100.5,81920,720.25,,28.5\n").encode(),
        (CLEAN + "\n,Average,,50.25,,,,\n,,,100.5,,,,\nExported on 25 December, 3 rows\n").encode(),
        (HEADER + ROWS[0] + "Subtotal a,,,1.5\n" + "".join(ROWS[1:])).encode(),
    ],
)
def test_files_as_people_export_them(data):
    assert list(read(data)) == list(read(CLEAN.encode()))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("util,", "load,", "missing: util"),
        (
            "1798200060",
            "01/02/2026 10:00",
            'line 4: time "01/02/2026 10:00" is not a time that can be read one way',
        ),
        ("1798200060", "1.7982E+09", "line 4: time"),
        (",99,40960", ',99,"40,960"', 'line 4: mem_mib "40,960" can mean 40960 or 40.96'),
        (",99,", ",lots,", 'line 4: util "lots" is not a number'),
        (",99,", ",800,", "line 4: util"),
        ("70.25", "70,25", "line 2 has 9 cells"),
        ("1798200060", "1798200000", "lines 2 and 4 give different readings"),
        (",a,1,", ",,1,", 'line 3: workload "" is empty'),
        (",up,", ',"up,', "Check its quotes"),
        ("".join(ROWS), "", "no rows"),
        (ROWS[1], "the logger was restarted\n", "line 3 has 1 cells"),
        ("1798200060", "noon", 'line 4: time "noon" is not a time'),
        ("1798200000,a,0", "noon,a,0", 'line 2: time "noon" is not a time'),
        (",a,0,99,", ",total,0,lots,", 'line 4: util "lots"'),
        (HEADER, "PK\3\4\0", "save the spreadsheet as CSV"),
    ],
)
def test_an_error_names_the_line_and_the_cause(old, new, said):
    with pytest.raises(CsvError) as caught:
        read(CLEAN.replace(old, new).encode())
    assert said in str(caught.value)
