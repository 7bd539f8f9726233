"""Registers the RunPod lane, and has its `[[runpod]]` table."""

from watchdog.config.schema import LaneTable
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Line, Url
from watchdog.lanes import Lane
from watchdog.lanes.spec import LaneContext, LaneSpec

API_KEY = Secret("RunPod API key", "api_key_file", "RUNPOD_API_KEY", r"[!-~]+", "one word")


class RunpodTable(LaneTable):
    """One account."""

    section = "runpod"
    secret = API_KEY

    name: Line | None = None
    api_key_file: AnyPath | None = None
    api_url: Url = "https://api.runpod.io"


def _open(table: RunpodTable, context: LaneContext) -> Lane:
    from watchdog.lanes.runpod.api import Runpod
    from watchdog.lanes.runpod.lane import RunpodLane
    from watchdog.transport.http import BearerToken, Reader

    config, key = context.config, BearerToken(API_KEY.read(table.api_key_file))
    api = context.closing(Reader(table.api_url, key, Runpod.ALLOWED))
    return RunpodLane(table, config.ssh_for(table), api, context.pool, config.settings.discover_every)


_STARTER = "[[runpod]]   # the key comes from $RUNPOD_API_KEY, or credentials/runpod_api_key\nname = {value}"
SPEC = LaneSpec(RunpodTable, "RunPod", _open, _STARTER)
