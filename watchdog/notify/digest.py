"""When a destination's daily or weekly summary is due."""

from datetime import datetime, timedelta

from watchdog.config.schema import AudienceTable

PERIOD_SECONDS = {"daily": 86400, "weekly": 7 * 86400}


def last_due(table: AudienceTable, now: float) -> float:
    """Returns the latest time at which a digest was to go out. A weekly one goes on Mondays."""
    local = datetime.fromtimestamp(now, table.zone)
    due = datetime.combine(local.date(), table.digest_at, table.zone)
    while due.timestamp() > now or (table.digest == "weekly" and due.weekday()):
        due -= timedelta(days=1)
    return due.timestamp()
