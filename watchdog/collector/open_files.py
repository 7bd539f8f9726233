"""Each watched host takes an open file, and the usual limit is 1,024."""

import contextlib
import resource

import structlog

log = structlog.get_logger()

# The database, the HTTP clients, and logins that are under way.
_SPARE = 150
# Where the hard limit is "unlimited", the kernel still refuses that.
_PLENTY = 1 << 20


def raise_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _PLENTY)), hard))


def warn_if_too_few(connections: int) -> bool:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if too_few := 0 <= limit < connections + _SPARE:
        fix = f"Set LimitNOFILE, `ulimit -Hn` or docker's --ulimit nofile to {connections + _SPARE} or more."
        log.error("the open-file limit is too low", limit=limit, hosts=connections, fix=fix)
    return too_few
