import gc
import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, get_args

import click

from watchdog.cli import options
from watchdog.cli.table import print_table
from watchdog.engine.events import Sampled
from watchdog.model import Alert, Condition, Kind
from watchdog.plugins import load_config
from watchdog.reports import sample_csv
from watchdog.reports.csv_times import DateOrder
from watchdog.reports.replay import Replay, Timed, as_events
from watchdog.reports.smi_log import LogOptions
from watchdog.store.episodes import Episodes
from watchdog.store.reader import StateReader
from watchdog.text import clean, count, dollars, span

# Fewer samples than this are done before a progress bar could be read.
_LONG_RUN = 20_000
Change = tuple[str, Alert]


@click.command("replay")
@click.argument("file", type=click.File("rb"), required=False)
@options.config
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Show what this other config would change.",
)
@click.option("--since", type=options.Duration(), help="Of the daemon's history, only this much, such as 2d.")
@click.option(
    "--every", type=options.Duration(), help="The time between samples, for a log with no timestamps."
)
@click.option(
    "--gpus", type=click.IntRange(1), metavar="N", help="How many GPUs a log with no index column has."
)
@click.option("--dates", type=click.Choice(get_args(DateOrder)), help="How to read a date like 01/02/2026.")
@options.as_json
def command(
    file: BinaryIO | None,
    config_file: Path | None,
    against: Path | None,
    since: float | None,
    every: float | None,
    gpus: int | None,
    dates: DateOrder | None,
    as_json: bool,
) -> None:
    """Run the daemon's history, or a CSV FILE, through a config's policy. Nothing is sent.

    FILE can be a log of `nvidia-smi --query-gpu=timestamp,index,utilization.gpu,... --format=csv -l 60`.
    Or its columns are time, workload, gpu and util, and optionally mem_mib, mem_util, power_w,
    power_limit_w, phase and usd_per_hour.
    """
    configs = [load_config(config_file), *([load_config(against)] if against else [])]
    replays = [Replay(config.rules) for config in configs]
    gc.disable()  # Millions of small objects are made, and none in a cycle.
    if file and since:
        raise click.UsageError("--since is for the daemon's history. Leave it out, or leave FILE out.")
    if not file and (every or gpus or dates):
        raise click.UsageError("--every, --gpus and --dates say how to read a FILE. Give one.")
    if every == 0:
        raise click.UsageError("--every needs a time above 0, such as 5s.")
    is_dated = True
    if file:
        recording = _read(file, every, gpus, dates)
        is_dated = recording.is_dated
        samples = _play(as_events(recording), len(recording), replays)
        for replay in replays:
            replay.alerts.sort(key=lambda alert: alert.time)
    else:
        from watchdog.reports.recorded import history
        from watchdog.store import queries

        with StateReader(configs[0].settings.state_dir) as reader:
            start = time.time() - since if since else 0
            samples = _play(history(reader, start), queries.count_samples(reader, start), replays)
    for replay in replays:
        replay.alerts[:] = map(Episodes().follow, replay.alerts)
    changes = (
        _difference(replays[0].alerts, replays[1].alerts) if against else [("", a) for a in replays[0].alerts]
    )
    if as_json:
        click.echo("".join(json.dumps(_as_json(*change)) + "\n" for change in changes), nl=False)
        return
    _print(changes, compared=bool(against), is_dated=is_dated)
    for config, replay in zip(configs, replays, strict=True):
        loud = sum(alert.loud for alert in replay.alerts)
        told = f"{count(len(replay.alerts), 'alert')}, {loud} loud"
        click.echo(f"{config.path or 'The default policy'}: {told}, from {samples:,} samples.")


def _read(
    file: BinaryIO, every: float | None, gpus: int | None, dates: DateOrder | None
) -> sample_csv.Recording:
    name = clean(Path(file.name).stem.strip("<>")) or LogOptions.name
    try:
        recording = sample_csv.read(file.read(sample_csv.LARGEST + 1), LogOptions(name, every, gpus), dates)
    except sample_csv.CsvError as error:
        click.echo(f"{file.name}: {error}", err=True)
        raise SystemExit(2) from None
    for note in recording.notes:
        click.echo(f"{file.name}: {note}", err=True)
    return recording


def _play(events: Iterable[Timed], total: int, replays: Sequence[Replay]) -> int:
    hidden = total < _LONG_RUN or not sys.stderr.isatty()
    with click.progressbar(length=total, label="Replaying", file=sys.stderr, hidden=hidden) as bar:
        played = 0
        for event, now in events:
            for replay in replays:
                replay.take(event, now)
            if isinstance(event, Sampled) and (played := played + 1) % 1000 == 0:
                bar.update(1000)
        bar.update(total % 1000)
    return total


def _difference(ours: list[Alert], theirs: list[Alert]) -> list[Change]:
    def key(alert: Alert) -> tuple[object, ...]:
        return alert.time, alert.subject.id, alert.kind, alert.loud

    both = Counter(map(key, ours)) & Counter(map(key, theirs))
    changes = [("removed", alert) for alert in ours] + [("added", alert) for alert in theirs]
    return sorted(
        (change for change in changes if key(change[1]) not in both), key=lambda change: change[1].time
    )


def _as_json(change: str, alert: Alert) -> dict[str, object]:
    wasted = None if alert.wasted_usd is None else round(alert.wasted_usd, 4)
    at = int(alert.time) if alert.time == int(alert.time) else alert.time
    fields = {
        "time": at,
        "kind": alert.kind,
        "workload": alert.subject.name,
        "wasted_usd": wasted,
        "loud": alert.loud,
        "resolves": alert.resolves,
    }
    return fields | ({"change": change} if change else {})


def _wasted(alert: Alert) -> str:
    """What a workload cost while nobody could see it is not known to be waste."""
    unseen = alert.kind is Kind.UNOBSERVABLE or alert.condition is Condition.UNOBSERVABLE
    return "-" if unseen or alert.wasted_usd is None else dollars(alert.wasted_usd)


def _print(changes: list[Change], *, compared: bool, is_dated: bool) -> None:
    if not changes:
        click.echo("The two configs send the same alerts." if compared else "Nothing would have been sent.")
        return
    rows = [
        [
            *([("+", "green") if change == "added" else ("-", "red")] if compared else []),
            datetime.fromtimestamp(alert.time, UTC).strftime("%Y-%m-%d %H:%M:%S")
            if is_dated
            else span(alert.time),
            alert.subject.name,
            str(alert.kind),
            "loud" if alert.loud else "silent",
            span(alert.seconds),
            _wasted(alert),
        ]
        for change, alert in changes
    ]
    print_table(
        [
            *[""] * compared,
            "TIME (UTC)" if is_dated else "INTO THE LOG",
            "WORKLOAD",
            "KIND",
            "SOUND",
            "AFTER",
            "WASTED",
        ],
        rows,
        right=("AFTER", "WASTED"),
    )
    click.echo("\n- only with the first config; + only with the second" if compared else "")
