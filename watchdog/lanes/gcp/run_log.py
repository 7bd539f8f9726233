"""Makes a detached run's log fit to show: a hint for a known cause, and its last lines without secrets."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from watchdog.lanes.gcp.settings import GcpTable
from watchdog.model import RunLog
from watchdog.text import clean, scrub_lookalikes

_HINTS = (
    (
        "CUDA out of memory|OutOfMemoryError",
        "The GPU ran out of memory: use a smaller batch or a larger card.",
    ),
    (
        "Out of memory: Kill|oom-kill|MemoryError",
        "The VM ran out of memory: use a larger machine type or fewer workers.",
    ),
    (
        "ModuleNotFoundError|No module named",
        "A Python module is missing: add it to what the bootstrap installs.",
    ),
    (
        "no NVIDIA driver|couldn't communicate with the NVIDIA|driver version is insufficient|libcuda.so.1: cannot",
        "There is no usable CUDA driver: start from an image that has one.",
    ),
    ("No space left on device", "The disk is full: give the VM a larger one."),
)
# Whatever a group captures is kept, and the rest of the match is hidden.
_SECRETS = re.compile(
    r"(?i)(authorization[\"']?\s*[=:]\s*).+"
    r"|((?:token|secret|pass(?!ed)|pwd|key(?!error|board)|credentials?|signature)[\w-]{0,40}[\"']?\s*[=: ]\s*)"
    r"(?:\"[^\"]*\"|'[^']*'|\S+)"
    r"|(://)[^/@\s]+(?=@)"
    r"|(\s(?:-u|--user)[ =])\S+:\S+"
    r"|\b(?:hf_|ghp_|gho_|github_pat_|glpat-|sk-|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{8,}"
    r"|(?<![\w/.])(?=[A-Za-z+]{0,200}[0-9])[A-Za-z0-9+][A-Za-z0-9+/]{31,}=*"
)
# This one keeps a long stretch, so it is applied after the others have been through that.
_PASSWORD_FLAG = re.compile(r"(?i)(\b(?:login|sshpass|mysql)\b[^;&|]{0,200}? -p ?)\S+")
_LINES_SENT = 10


def summarise(log: Sequence[str], prefix: str, table: GcpTable) -> RunLog:
    tail = tuple(scrubbed(log)) if table.send_log_tail else ()
    return RunLog(table.log_file, log_link(prefix, table), hint(log, table), tail)


def hint(log: Sequence[str], table: GcpTable) -> str | None:
    """Returns the advice for the last line that shows a known cause. The user's own causes come first."""
    for line in reversed(log):
        own = (each.hint for each in table.hints if each.text.lower() in line.lower())
        usual = (said for signs, said in _HINTS if re.search(signs, line))
        if found := next(own, None) or next(usual, None):
            return found
    return None


def scrubbed(log: Sequence[str]) -> list[str]:
    """Returns the last lines without whatever looks like a secret. Some could slip by, so sending them is opt-in."""
    lines = (_SECRETS.sub(_hidden, scrub_lookalikes(line)[:1000]) for line in log[-_LINES_SENT:])
    return [clean(_PASSWORD_FLAG.sub(_hidden, line), 150) for line in lines]


def _hidden(found: re.Match[str]) -> str:
    return f"{found[found.lastindex] if found.lastindex else ''}[hidden]"


def log_link(prefix: str, table: GcpTable) -> str:
    return f"https://storage.cloud.google.com/{quote(f'{prefix[5:]}/{table.log_file}')}"
