"""Registers the Vast.ai lane, and has its `[[vast]]` table."""

from watchdog.config.schema import LaneTable
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Line, Url
from watchdog.lanes import Lane
from watchdog.lanes.spec import LaneContext, LaneSpec

API_KEY = Secret("Vast.ai API key", "api_key_file", "VAST_API_KEY", r"[!-~]+", "one word")


class VastTable(LaneTable):
    """One account or team."""

    section = "vast"
    secret = API_KEY

    name: Line | None = None
    api_key_file: AnyPath | None = None
    api_url: Url = "https://console.vast.ai"


def _open(table: VastTable, context: LaneContext) -> Lane:
    from watchdog.lanes.vast.api import Vast
    from watchdog.lanes.vast.lane import VastLane

    config, api = context.config, context.closing(Vast(table.api_url, API_KEY.read(table.api_key_file)))
    return VastLane(table, config.ssh_for(table), api, context.pool, config.settings.discover_every)


_STARTER = "[[vast]]   # the key comes from $VAST_API_KEY, or credentials/vast_api_key\nname = {value}"
SPEC = LaneSpec(VastTable, "Vast.ai", _open, _STARTER)
