"""Turns pydantic's findings into lines that name the key and the mend."""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from watchdog.config.schema import Settings, Table
from watchdog.text import clean

Location = Sequence[int | str]

_MENDS = {
    "bool_parsing": "is neither true nor false. Write one of them, without quotes.",
    "bool_type": "is neither true nor false. Write one of them, without quotes.",
    "string_type": "is not text. Put it in quotes.",
    "int_parsing": "is not a whole number. Write one like 22.",
    "int_type": "is not a whole number. Write one like 22.",
    "int_from_float": "is not a whole number. Write one like 22.",
    "less_than": "is too high. Write a number below {lt}.",
    "greater_than": "is too low. Write a number above {gt}.",
    "literal_error": "is not a choice. Write {expected}.",
    "tuple_type": 'is not a list. Write one like ["a", "b"].',
    "too_short": "is empty. Add an entry, or leave the key out.",
    "dict_type": 'is not a table. Write one like {{ team = "search" }}.',
    "string_pattern_mismatch": 'is not a guest attribute. Write it as "namespace/key".',
}
_SECRET_MENDS = {
    "telegram": "Secrets stay out of the config: set $TELEGRAM_BOT_TOKEN, or name a file in token_file.",
    "runpod": "Secrets stay out of the config: set $RUNPOD_API_KEY, or name a file in api_key_file.",
}


def describe(error: ValidationError) -> list[str]:
    found = error.errors(include_url=False)
    # A list whose only entry is wrong is also reported as empty.
    return [_describe(e) for e in found if not (e["type"] == "too_short" and e["input"])]


def key_name(location: Location) -> str:
    """`host[2].name`, counting tables from 1 as a person would."""
    return "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")


def _describe(error: ErrorDetails) -> str:
    location, kind, value = error["loc"], error["type"], error["input"]
    key = key_name(location)
    if kind == "extra_forbidden":
        return f"{key} is not a known key. {_suggest(location)}"
    if kind == "missing":
        return f"{key} is missing. Add it."
    if kind == "tuple_type" and len(location) == 1:
        return f"{key} is a list of tables. Start each with [[{key}]], in double brackets."
    if kind == "model_type":
        form = f"[{key}], in single brackets" if len(location) == 1 else "{ key = value }"
        return f"{key} is a table. Write it as {form}."
    context = error.get("ctx", {})
    if kind == "value_error":
        mend = str(context["error"])
    else:
        mend = _MENDS.get(kind, "is not valid. See docs/configuration.md.").format(**context)
    # A web address can hold a password, and a table anything.
    if key.endswith("_url") or isinstance(value, dict | list):
        return f"{key} {mend}"
    return f"{key} = {clean(json.dumps(value, default=str, ensure_ascii=False), 120)} {mend}"


def _suggest(location: Location) -> str:
    word = str(location[-1]).lower().replace("-", "_")
    if word in ("token", "bot_token", "api_key", "key") and location[0] in _SECRET_MENDS:
        return _SECRET_MENDS[str(location[0])]
    table: type[Table] = Settings
    for part in location[:-1]:
        if isinstance(part, str):
            table = next(_tables(table.model_fields[part].annotation))
    if word not in table.model_fields and (home := _home_of(word)):
        return f"Did you mean to put it {home}?"
    if close := get_close_matches(word, table.model_fields, 1):
        return f"Did you mean {close[0]}?"
    return f"The keys here are {', '.join(table.model_fields)}."


def _home_of(word: str) -> str | None:
    if word in Settings.model_fields:
        return "at the top of the file, above every [table]"
    for name in ("policy", "telegram", "ssh"):
        if word in next(_tables(Settings.model_fields[name].annotation)).model_fields:
            return "under [ssh], or in a lane's ssh = { ... }" if name == "ssh" else f"under [{name}]"
    return None


def _tables(annotation: Any) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables(argument)
