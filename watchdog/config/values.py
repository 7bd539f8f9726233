"""The kinds of value in a config file. Each error's text continues the line `key = value`."""

import math
import re
from datetime import time
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from watchdog import blocking
from watchdog.config.file import expand_path

_UNITS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_TARGET = re.compile(
    r"(?:(?P<user>[^\s@-][^\s]*)@)?"
    r"(?:(?:\[(?P<bracketed>[\w:.%]+)\]|(?P<host>\w[\w.+-]*))(?::(?P<port>[0-9]{1,5}))?"
    r"|(?P<ipv6>[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*))"
)


def parse_duration(value: object) -> float:
    """Seconds, from text such as "90s", "1h30m" or "2 hours"."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        if float(text) == 0:
            return 0.0
        raise ValueError(f'has no unit. Write "{text}m" for minutes or "{text}s" for seconds.')
    seconds, position = 0.0, 0
    while (part := _PART.match(text, position)) and part[2] in _UNITS:
        seconds, position = seconds + float(part[1]) * _UNITS[part[2]], part.end()
    if not text or position < len(text):
        raise ValueError('is not a duration. Write one like "90s", "30m" or "1h30m", or 0 for off.')
    return seconds


def parse_target(text: str) -> tuple[str | None, str, int | None]:
    """The user, host and port of `[user@]host[:port]`."""
    found = _TARGET.fullmatch(text.strip().removeprefix("ssh://"))
    if not found or not 0 < int(found["port"] or 22) < 65536:
        raise ValueError("is not an SSH address. Write host, user@host, host:port or an ssh config alias.")
    host = found["bracketed"] or found["host"] or found["ipv6"]
    return found["user"], host, int(found["port"]) if found["port"] else None


def _target(text: str) -> str:
    parse_target(text)
    return text.strip()


def _jump(text: str) -> str:
    return ",".join(_target(hop) for hop in text.split(","))


def _positive(seconds: float) -> float:
    if not seconds:
        raise ValueError('cannot be turned off. Write a duration such as "60s".')
    return seconds


def _path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("is not a path. Write one in quotes.")
    return expand_path(value, (info.context or {}).get("folder", Path.cwd()))


def _lane_file(path: Path, info: ValidationInfo) -> Path:
    if (info.context or {}).get("lanes"):
        try:
            blocking.call_sync(("open", path), lambda: path.open("rb").close(), 1)
        except TimeoutError:
            pass  # A dead mount must not hold up the other lanes. What reads the file will report it.
        except OSError as error:
            raise ValueError(f"cannot be read ({error.strerror}). Check the path and its owner.") from None
    return path


def _url(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        good = False
    if not good or not text.strip().isprintable() or " " in text.strip():
        raise ValueError("is not a web address. Write one that starts with https://.")
    return text.strip()


def _socket_url(text: str) -> str:
    return re.sub("^http", "ws", _url(re.sub("^ws", "http", text.strip())))


def _listen(value: object) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]*)):([0-9]{1,5})", str(value).strip())
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError('is not an address and a port. Write one like "127.0.0.1:9835".')
    return found[1] or found[2], int(found[3])


def _time_of_day(value: object) -> time:
    found = re.fullmatch(
        r"([01]?[0-9]|2[0-3])[:.]([0-5][0-9])(?::00)?", str(value).strip().replace("24:00", "0:00")
    )
    if not found:
        raise ValueError('is not a time of day. Write one like "07:30".')
    return time(int(found[1]), int(found[2]))


def _hours(value: object) -> tuple[time, time]:
    try:
        start, end = map(_time_of_day, value if isinstance(value, list) else re.split("[-–]", str(value)))
    except ValueError:
        raise ValueError('is not two times of day. Write them like "22:00-07:00".') from None
    return start, end


def _zone(text: str) -> str:
    try:
        return ZoneInfo(text.strip()).key
    except (KeyError, ValueError, OSError):
        close = get_close_matches(text, sorted(available_timezones()), 1, 0.5) or ["Europe/Berlin"]
        raise ValueError(f'is not a time zone. Write a name like "{close[0]}".') from None


def _amount(value: object) -> float:
    try:
        number = float(str(value).strip().removeprefix("$").removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("is not a number of 0 or more. Write one like 5 or 2.49.")
    return number


def _line(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", text.strip()):
        raise ValueError("is empty or has a control character. Write one line of text.")
    return text.strip()


def _user(value: object) -> str:
    if not re.fullmatch(r"\*|\w[\w.@\\$-]*", str(value).strip(), re.ASCII):
        raise ValueError('is not one user name. Write a list like ["ana", "bo"], or ["*"] for everyone.')
    return str(value).strip()


def _words(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(parse_duration)]
Interval = Annotated[Duration, AfterValidator(_positive)]
Line = Annotated[str, AfterValidator(_line)]
LineOrEmpty = Annotated[str, AfterValidator(lambda text: text and _line(text))]
Words = Annotated[tuple[Line, ...], BeforeValidator(_words)]
Target = Annotated[str, AfterValidator(_target)]
Jump = Annotated[str, AfterValidator(_jump)]
AnyPath = Annotated[Path, BeforeValidator(_path)]
LaneFile = Annotated[AnyPath, AfterValidator(_lane_file)]
Url = Annotated[str, AfterValidator(_url)]
Amount = Annotated[float, BeforeValidator(_amount)]
Listen = Annotated[tuple[str, int], BeforeValidator(_listen)]
Users = Annotated[tuple[Annotated[str, BeforeValidator(_user)], ...], BeforeValidator(_words)]
SocketUrl = Annotated[str, AfterValidator(_socket_url)]
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
Hours = Annotated[tuple[time, time], BeforeValidator(_hours)]
Zone = Annotated[str, AfterValidator(_zone)]
