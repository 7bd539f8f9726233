"""The `[[aws]]` table."""

import importlib.util
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from watchdog.config.schema import LaneTable
from watchdog.config.values import LaneFile, Line, Url

ALL_REGIONS = "*"
REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-[0-9]{1,2}")


def _split(value: object) -> object:
    """Also reads `"us-east-1, eu-west-1"`, alone or in a list."""
    entries = [value] if isinstance(value, str) else value
    if isinstance(entries, list) and all(isinstance(each, str) for each in entries):
        return list(dict.fromkeys(" ".join(entries).replace(",", " ").split()))
    return value


def _regions(names: tuple[str, ...]) -> tuple[str, ...]:
    fix = 'Write regions like ["us-east-1", "eu-west-1"], or ["*"] for all that are enabled.'
    if not names:
        raise ValueError(f"is empty. {fix}")
    for name in names:
        if name != ALL_REGIONS and not REGION.fullmatch(name):
            raise ValueError(f"has {name[:30]!r}, which is not a region. {fix}")
    return names


def missing_extra() -> str | None:
    """Says what to install, if anything."""
    if importlib.util.find_spec("botocore"):
        return None
    return (
        "AWS needs botocore, which is not installed. Install the watchdog with its extra: "
        "`pipx install --force '.[aws]'` in its folder, or `pipx inject gpu-idle-watchdog botocore`."
    )


class AwsTable(LaneTable):
    """One account."""

    section = "aws"
    title_keys = ("name", "profile")
    credentials = (("aws_credentials", "credentials_file"),)

    regions: Annotated[tuple[str, ...], BeforeValidator(_split), AfterValidator(_regions)]
    name: Line | None = None
    profile: Line | None = None
    credentials_file: LaneFile | None = None
    connect: Literal["auto", "external", "internal"] = "auto"
    owner_tag: Line | None = None
    watch_cluster_nodes: bool = False
    api_url: Url | None = None

    @classmethod
    def mistakes_in_use(cls, key: str, table: dict[str, Any]) -> Iterator[str]:
        if fix := missing_extra():
            yield f"{key}: {fix}"
