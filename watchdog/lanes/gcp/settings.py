"""The `[[gcp]]` table."""

from typing import Annotated, Literal

from pydantic import Field

from watchdog.config.schema import LaneTable, Table
from watchdog.config.values import AnyPath, LaneFile, Line, SocketUrl, Url


class HintTable(Table):
    """Advice to give when a failed run's log holds some text."""

    text: Line
    hint: Line


class GcpTable(LaneTable):
    """One project."""

    section = "gcp"
    title_keys = ("project",)
    credentials = (("gcp_credentials", "credentials_file"),)

    project: Line
    credentials_file: LaneFile | None = None
    connect: Literal["auto", "external", "internal", "iap"] = "auto"
    phase_attribute: Annotated[str, Field(pattern=r"^[\w-]+/[\w-]+$")] = "eps/phase"
    api_url: Url = "https://compute.googleapis.com"
    iap_url: SocketUrl = "wss://tunnel.cloudproxy.app"
    oslogin_url: Url = "https://oslogin.googleapis.com"
    storage_url: Url = "https://storage.googleapis.com"
    run_prefix_key: str = "benchmark-run-prefix"
    run_files: AnyPath | None = None
    done_marker: Line = "DONE"
    failed_marker: Line = "FAILED"
    exit_code_file: Line = "exit_code.txt"
    log_file: Line = "vm.log"
    results_folder: Line = "results"
    send_log_tail: bool = False
    hints: tuple[HintTable, ...] = ()
