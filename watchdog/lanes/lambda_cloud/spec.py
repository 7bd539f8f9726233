"""Registers the Lambda lane, and has its `[[lambda]]` table."""

from typing import Literal

from watchdog.config.schema import LaneTable
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Line, Url
from watchdog.lanes import Lane
from watchdog.lanes.spec import LaneContext, LaneSpec

API_KEY = Secret("Lambda API key", "api_key_file", "LAMBDA_API_KEY", r"[!-~]+", "one word")


class LambdaTable(LaneTable):
    """One account."""

    section = "lambda"
    secret = API_KEY

    name: Line | None = None
    api_key_file: AnyPath | None = None
    connect: Literal["external", "internal"] = "external"
    api_url: Url = "https://cloud.lambda.ai"


def _open(table: LambdaTable, context: LaneContext) -> Lane:
    from watchdog.lanes.lambda_cloud.api import LambdaCloud
    from watchdog.lanes.lambda_cloud.lane import LambdaLane

    api = context.closing(LambdaCloud(table.api_url, API_KEY.read(table.api_key_file)))
    return LambdaLane(table, context.config.ssh_for(table), api)


_STARTER = "[[lambda]]   # the key comes from $LAMBDA_API_KEY, or credentials/lambda_api_key\nname = {value}"
SPEC = LaneSpec(LambdaTable, "Lambda", _open, _STARTER)
