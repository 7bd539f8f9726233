"""Builds large states with SQL. The first is a busy cluster's year in format 1: 1.2 million ended runs."""

import sqlite3
import time
from contextlib import closing

from tests.released.support import load_state
from tests.support.timeline import card
from watchdog.model import Moment, Sample
from watchdog.store import sample_codec
from watchdog.store.migration import migrate

RUNS = 1_200_000
OWNERS = 200
ALERTED_RUNS = 25_000
SAMPLED_DAYS = 7
YEAR = 365 * 86400

_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
# Each is a copy of a job that the first release stored. They last from 10 minutes to 2 hours.
_RUNS = f"""
    {_NUMBERS.format(RUNS)}, jobs AS (
        SELECT n, :now - {YEAR} + n * {YEAR / RUNS} AS ended, 600 + n * 7919 % 6600 AS seconds FROM numbers
    )
    INSERT INTO runs SELECT n, 'slurm:big:' || n || ':1', json_set(
        :job, '$.id', 'slurm:big:' || n || ':1', '$.lineage', 'slurm:big:' || n, '$.provider_id', '' || n,
        '$.name', 'job-' || (n % 5000), '$.owner', 'user' || (n * 31 % {OWNERS}), '$.labels.account', 'team' || (n % 20),
        '$.gpu_count', 2, '$.usd_per_hour', 5.5, '$.started', ended - seconds
    ), ended FROM jobs
"""
_SPANS = "SELECT key, json_extract(workload, '$.started') AS started, ended FROM runs"
_TOTALS = f"""
    WITH spans AS MATERIALIZED ({_SPANS}), hours AS (
        SELECT spans.key, started, ended, CAST(started / 3600 AS INTEGER) + value AS hour FROM spans, json_each('[0,1,2]')
    ), parts AS (
        SELECT hour, key, 2 * (min(ended, hour * 3600 + 3600) - max(started, hour * 3600)) AS held FROM hours
    )
    INSERT INTO totals SELECT hour, key, held, held * (key % 7) / 20, 0, 0, held * (key % 7) / 20 * 2.75 / 3600
    FROM parts WHERE held > 0 ORDER BY 1, 2
"""
_SAMPLES = f"""
    {_NUMBERS.format(120)}, spans AS MATERIALIZED ({_SPANS} WHERE ended > :now - {SAMPLED_DAYS * 86400})
    INSERT INTO samples SELECT CAST(started + 60 * n AS INTEGER) * 1000, key, :sample FROM spans, numbers
    WHERE started + 60 * n < ended ORDER BY 1, 2
"""
# An advisory and its resolution for some runs of the last 90 days, which is how long alerts are kept.
_ALERTS = f"""
    {_NUMBERS.format(ALERTED_RUNS)}
    INSERT INTO outbox (subject, telegram_id, status, raised, message)
    SELECT 'slurm:big:' || key, n, 'sent', ended - lead, json_set(
        message, '$.alert.workload', json(workload), '$.alert.time', ended - lead, '$.alert.since', ended - 3000
    )
    FROM numbers JOIN runs ON key = {RUNS} - 11 * ({ALERTED_RUNS} - n)
        CROSS JOIN (SELECT 1200 AS lead, :advisory AS message UNION ALL SELECT 0, :resolution)
"""
_MESSAGE = """
    SELECT message FROM outbox WHERE status = 'sent' AND json_extract(message, '$.alert.topic') = 'idle'
        AND json_extract(message, '$.alert.kind') = ?
"""


def build(folder):
    """Returns the path of the new `state.db`. Its history ends now."""
    path = load_state(folder)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        sample = Sample(tuple(card(number, 80) for number in range(8)))
        values = {
            "now": time.time(),
            "job": database.execute("SELECT workload FROM runs WHERE id LIKE 'slurm:%:101:%'").fetchone()[0],
            "sample": sample_codec.encode(sample, "train", Moment(0, 0)),
            "advisory": database.execute(_MESSAGE, ("gpu-idle-advisory",)).fetchone()[0],
            "resolution": database.execute(_MESSAGE, ("resolved",)).fetchone()[0],
        }
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("PRAGMA synchronous = OFF")
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            database.execute(f"DELETE FROM {table}")
        for statement in (_RUNS, _TOTALS, _SAMPLES, _ALERTS):
            database.execute(statement, values)
        database.execute("PRAGMA journal_mode = WAL")
    return path


FLEET = 10_000
# Copies of one job, each with two weeks of totals and six hours of samples.
_FLEET = (
    f"""{_NUMBERS.format(FLEET)} INSERT INTO runs SELECT 1000 + n, 'job:' || n, json_set(
        workload, '$.id', 'job:' || n, '$.lineage', 'job:' || n, '$.name', 'job-' || n, '$.owner', 'user' || (n % {OWNERS})
    ), NULL FROM numbers, runs WHERE id = :id""",
    """INSERT INTO workloads SELECT runs.id, runs.id, source, runs.workload, thresholds FROM runs, workloads
    WHERE key > 1000 AND workloads.id = :id""",
    """INSERT INTO states SELECT runs.id, json_set(state, '$.cards', json_array(runs.id)), json_set(
        view, '$.id', runs.id, '$.name', json_extract(workload, '$.name'), '$.owner', json_extract(workload, '$.owner')
    ), sample FROM runs, states WHERE key > 1000 AND states.id = :id""",
    f"""{_NUMBERS.format(15 * 24)}
    INSERT INTO totals SELECT CAST(:now / 3600 AS INTEGER) - 360 + n, key, 7200, key % 700, 0, 0, key % 700 * 0.001,
        'slurm', 'user' || (key % {OWNERS}), 7.2, 0, key % 300 FROM numbers CROSS JOIN runs WHERE key > 1000""",
    f"""{_NUMBERS.format(360)} INSERT INTO samples SELECT CAST(:now - 21600 + 60 * n AS INTEGER) * 1000, key, :sample
    FROM numbers CROSS JOIN runs WHERE key > 1000""",
    "UPDATE metadata SET value = json_set(value, '$.epoch', :now) WHERE name = 'swept'",
)


def build_fleet(folder):
    """Builds a state of the present format with 10,000 running workloads."""
    with closing(sqlite3.connect(load_state(folder), isolation_level=None)) as database:
        migrate(database)
        database.execute("PRAGMA journal_mode = OFF")
        sample = Sample(tuple(card(number, 80 * (number % 2)) for number in range(2)))
        values = {
            "now": time.time(),
            "id": database.execute("SELECT id FROM runs WHERE id LIKE 'slurm:%:101:%'").fetchone()[0],
            "sample": sample_codec.encode(sample, None, Moment(0, 0)),
        }
        for statement in _FLEET:
            database.execute(statement, values)
        database.execute("PRAGMA journal_mode = WAL")
