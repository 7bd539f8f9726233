"""Sets up the log: one line per event on standard error, with no secret in it."""

import json
import logging
import os
import sys
from typing import Any, ClassVar

import structlog
from structlog.typing import EventDict

from watchdog.log_queue import LogQueue
from watchdog.text import scrub

_DRAIN_SECONDS = 1
_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}


def configure(form: str = "auto", level: int = logging.INFO, *, never_wait: bool = False) -> str:
    """Returns the form that was chosen. With `never_wait`, lines that nobody reads are dropped and counted."""
    if never_wait:
        # A stream of its own, so that nothing else can wait for its lock.
        stream = os.fdopen(sys.stderr.fileno(), "wb", closefd=False)
        _Writer.queue = LogQueue(stream, _report_dropped)
    if form == "auto":
        form = "journal" if _is_journal() else "console" if sys.stderr.isatty() else "json"
    _Writer.form = form
    colours = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    renderers: dict[str, list[Any]] = {
        "journal": [_journal_line],
        "json": [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()],
        "console": [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(
                colors=colours, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
            ),
        ],
    }
    structlog.configure(
        # Tracebacks are made plain text first, because the richer forms show local variables.
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            *renderers[form],
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Writer(),
    )
    # Below this level, httpx logs URLs, and a Telegram URL holds the token.
    logging.basicConfig(level=logging.ERROR, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)  # They fall below that level, and would else be printed raw.
    return form


def is_for_people() -> bool:
    """Whether a line that says nothing new is better left out. Programs, which read `json`, may count on each."""
    return _Writer.form != "json"


def dropped_lines() -> int:
    return _Writer.queue.dropped if _Writer.queue else 0


def drain() -> None:
    """Gives the last lines a moment to be written, before the process ends."""
    if _Writer.queue:
        _Writer.queue.drain(_DRAIN_SECONDS)


def _report_dropped(lines: int) -> None:
    structlog.get_logger().warning(
        "log lines dropped", lines=lines, cause="nothing was reading standard error"
    )


class _Writer:
    """Puts each finished line on standard error."""

    queue: ClassVar[LogQueue | None] = None
    form: ClassVar[str] = "json"

    def msg(self, line: str) -> None:
        if self.queue:
            self.queue.add(scrub(line) + "\n")
        else:
            print(scrub(line), file=sys.stderr, flush=True)

    debug = info = warning = error = critical = exception = msg


class _Libraries(logging.Handler):
    """Passes the errors that libraries log on to our own log."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().error(
            "library error", library=record.name, detail=record.getMessage(), exc_info=record.exc_info
        )


def _is_journal() -> bool:
    """Children inherit JOURNAL_STREAM, so it counts only if it names our own standard error."""
    try:
        stream = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError):
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _journal_line(_logger: object, _method: str, event: EventDict) -> str:
    """journald adds the time itself, and reads the priority from the prefix."""
    words = [f"<{_PRIORITIES[event.pop('level')]}>{event.pop('event')}"]
    for key, value in event.items():
        if value is not None:
            plain = isinstance(value, str) and value.isprintable() and value and not set(value) & set(' "=')
            words.append(f"{key}={value if plain else json.dumps(value, ensure_ascii=False, default=str)}")
    return " ".join(words)
