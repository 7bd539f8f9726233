"""Reads a detached run's prefix in Cloud Storage, and the local file that names one."""

import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

import anyio
from pydantic import AwareDatetime, Field

from watchdog.config.file import decode
from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.lanes.gcp import refusals
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.lanes.rows import Row, read
from watchdog.model import RunFile, RunFiles
from watchdog.text import clean
from watchdog.transport.allowed import Allowed
from watchdog.transport.http import Reader

# Enough for a Python traceback and what led to it.
TAIL_BYTES = 16 * 1024
_LARGEST_RUN_FILE = 1024 * 1024
# A gzipped log has to be unpacked from its start. This much takes a few seconds.
_LARGEST_UNPACKED_MB = 1024
# It is uploaded just before each launch.
_JOB_FILE = "job.json"
_CODE_IN_MARKER = re.compile(r"(?i)(?:^|exit\D{0,12}?)(-?[0-9]{1,3})\W*$")
_PREFIX = re.compile(r"gs://([a-z0-9][\w.-]{1,221})(?:/+(.{0,900}?))?/*")


class _Object(Row):
    """An object in a bucket."""

    name: str
    time_created: AwareDatetime


class _Page(Row):
    """One page of a list of objects."""

    kind: str
    items: list[_Object] = Field(default_factory=list)
    prefixes: list[str] = Field(default_factory=list)
    next_page_token: str = ""


def normal_prefix(text: str) -> str | None:
    found = _PREFIX.fullmatch(text.strip())
    return f"gs://{found[1]}/{found[2] or ''}".rstrip("/") if found and text.strip().isprintable() else None


def read_run_file(path: Path) -> RunFile:
    """Reads and checks a run file. The read blocks."""
    try:
        with path.open("rb") as stream:
            fields = json.loads(decode(stream.read(_LARGEST_RUN_FILE)))
    except (OSError, ValueError, RecursionError) as error:
        raise WatchdogError(
            f"{path} cannot be read ({getattr(error, 'strerror', 'it is not JSON')})."
        ) from None
    prefix = normal_prefix(str(fields.get("run_prefix"))) if isinstance(fields, dict) else None
    if not prefix:
        raise WatchdogError(f"{path} has no run_prefix like gs://bucket/runs/1234, so it is not a run file.")
    return RunFile(
        prefix, *(clean(str(fields.get(key) or "")) for key in ("instance_name", "project", "zone"))
    )


class Bucket:
    """Reads the markers, exit code and log that a detached run writes to Cloud Storage."""

    ALLOWED = Allowed(("/storage/v1/b/{bucket}/o", "/storage/v1/b/{bucket}/o/{name}"))

    def __init__(self, reader: Reader, table: GcpTable) -> None:
        self._reader = reader
        self._table = table

    async def files(self, prefix: str, started: float | None) -> RunFiles:
        """Returns what a run has written, ignoring files older than the run. A failure becomes `problem`."""
        table = self._table
        try:
            created, folders = await self._list(prefix)
            start = max(started or 0, created.get(_JOB_FILE, 0))
            fresh = {name: at for name, at in created.items() if at >= start}
            code = await self._exit_code(prefix, fresh)
        except WatchdogError as error:
            return RunFiles(problem=f"its bucket cannot be read: {error}")
        telling = (table.done_marker, table.failed_marker, table.log_file)
        has_results = table.results_folder.strip("/") in folders
        return RunFiles(
            done=fresh.get(table.done_marker),
            failed=fresh.get(table.failed_marker),
            exit_code=code,
            exited=fresh.get(table.exit_code_file),
            is_empty=not has_results
            and created.keys().isdisjoint((*telling, table.exit_code_file, _JOB_FILE)),
            stale=tuple(name for name in telling if name in created and name not in fresh),
            has_log=table.log_file in fresh,
            has_stale_log=table.log_file in created and table.log_file not in fresh,
            has_results=has_results,
            results_url=f"{prefix}/{table.results_folder.strip('/')}/",
        )

    async def log_tail(self, prefix: str) -> list[str]:
        """Returns the last lines of a run's log, or none if it cannot be read. They can hold secrets."""
        with contextlib.suppress(WatchdogError):
            text = await self._tail(prefix, self._table.log_file, TAIL_BYTES)
            # The first line is cut, and half a secret would not be recognised as one.
            lines = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).splitlines()[
                len(text.encode()) >= TAIL_BYTES :
            ]
            return [line for line in lines if line.strip()]
        return []

    async def _exit_code(self, prefix: str, names: Collection[str]) -> int | None:
        table = self._table
        if table.exit_code_file in names:
            code = (await self._tail(prefix, table.exit_code_file, 64)).strip()
            return int(code) if re.fullmatch(r"-?[0-9]{1,10}", code) else None
        if table.failed_marker in names:
            with contextlib.suppress(WatchdogError):  # The marker is verdict enough.
                first_line = (await self._tail(prefix, table.failed_marker, 256)).partition("\n")[0]
                return int(found[1]) if (found := _CODE_IN_MARKER.search(first_line)) else None
        return None

    async def _list(self, prefix: str) -> tuple[dict[str, float], set[str]]:
        bucket, _, folder = f"{prefix[5:]}/".partition("/")
        created: dict[str, float] = {}
        folders: set[str] = set()
        tokens = [""]
        while len(tokens) <= MOST_PAGES and len(set(tokens)) == len(tokens):
            params = {"prefix": folder, "delimiter": "/"} | ({"pageToken": tokens[-1]} if tokens[-1] else {})
            response = await self._reader.get(f"/storage/v1/b/{bucket}/o", params)
            if response.status != 200:
                fix = refusals.fix_for(response, "Cloud Storage", "It needs roles/storage.objectViewer.")
                fix = "Check its name." if response.status in (400, 404) else fix
                raise WatchdogError(f"Google answered {response.status} for gs://{bucket}. {fix}")
            page = read(_Page, response.json(), "The list of objects")
            created |= {item.name.removeprefix(folder): item.time_created.timestamp() for item in page.items}
            folders |= {name.removeprefix(folder).strip("/") for name in page.prefixes}
            if not page.next_page_token:
                return created, folders
            tokens.append(page.next_page_token)
        raise WatchdogError("its list of objects never came to its last page.")

    async def _tail(self, prefix: str, name: str, size: int) -> str:
        """Returns the end of an object's text, whether or not it is stored gzipped."""
        body = await self._download(prefix, name, size)
        # The end of a gzip stream cannot be unpacked by itself. It has zero bytes, which text has not.
        if b"\0" in body:
            body = await self._download(prefix, name, None)
            if body.startswith(b"\x1f\x8b"):
                body = await anyio.to_thread.run_sync(_unpacked_tail, body, size, abandon_on_cancel=True)
        return body[-size:].decode(errors="replace")

    async def _download(self, prefix: str, name: str, tail: int | None) -> bytes:
        bucket, _, path = f"{prefix[5:]}/{name}".partition("/")
        response = await self._reader.get(
            f"/storage/v1/b/{bucket}/o/{quote(path, safe='')}", {"alt": "media"}, tail=tail, as_stored=True
        )
        if response.status not in (200, 206, 416):  # The last is an empty object.
            raise WatchdogError(f"Google answered {response.status} for {name}.")
        return b"" if response.status == 416 else response.body


def _unpacked_tail(packed: bytes, size: int) -> bytes:
    tail = b""
    # A log that was uploaded while it was being packed is cut short, and is good up to there.
    with gzip.open(io.BytesIO(packed)) as stream, contextlib.suppress(EOFError, OSError, zlib.error):
        while chunk := stream.read1(1 << 16):
            tail = (tail + chunk)[-size:]
            if stream.tell() > _LARGEST_UNPACKED_MB << 20:
                raise WatchdogError(f"it unpacks to over {_LARGEST_UNPACKED_MB} MB.")
    return tail
