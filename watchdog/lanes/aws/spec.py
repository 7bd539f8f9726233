"""Registers the AWS lane."""

from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.lanes import Lane
from watchdog.lanes.aws.settings import AwsTable, missing_extra
from watchdog.lanes.spec import LaneContext, LaneSpec
from watchdog.text import source_name


def _open(table: AwsTable, context: LaneContext) -> Lane:
    if fix := missing_extra():
        raise WatchdogError(fix)
    from watchdog.lanes.aws.account import Account
    from watchdog.lanes.aws.lane import AwsLane

    return AwsLane(table, context.config.ssh_for(table), context.closing(Account(table)))


async def _doctor(table: AwsTable, lane: Lane, findings: Findings) -> None:
    from watchdog.lanes.aws.doctor import examine
    from watchdog.lanes.aws.lane import AwsLane

    assert isinstance(lane, AwsLane)
    await examine(source_name(table.section, table.title), lane.account, findings)


_STARTER = """\
[[aws]]
regions = [{value}]
#profile = "watchdog"
#ssh = {{ user = "ec2-user" }}   # the default is ubuntu"""
SPEC = LaneSpec(AwsTable, "AWS", _open, _STARTER, "us-east-1", _doctor)
