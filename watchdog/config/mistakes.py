"""Turns pydantic's findings into lines that name the key and the fix."""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from watchdog.config.people import Person
from watchdog.config.schema import MatchTable, PluginTable, Settings, Table
from watchdog.text import clean

Location = Sequence[int | str]

_FIXES = {
    "bool_parsing": "is neither true nor false. Write one of them, without quotes.",
    "bool_type": "is neither true nor false. Write one of them, without quotes.",
    "string_type": "is not text. Put it in quotes.",
    "int_parsing": "is not a whole number. Write one like 22.",
    "int_type": "is not a whole number. Write one like 22.",
    "int_from_float": "is not a whole number. Write one like 22.",
    "less_than": "is too high. Write a number below {lt}.",
    "greater_than": "is too low. Write a number above {gt}.",
    "greater_than_equal": "is too low. Write a number of {ge} or more.",
    "literal_error": "is not a choice. Write {expected}.",
    "tuple_type": 'is not a list. Write one like ["a", "b"].',
    "too_short": "is empty. Add an entry, or leave the key out.",
    "dict_type": 'is not a table. Write one like {{ team = "search" }}.',
    "string_pattern_mismatch": 'is not a guest attribute. Write it as "namespace/key".',
}


def describe(error: ValidationError, model: type[Settings]) -> list[str]:
    found = error.errors(include_url=False)
    # A list whose only entry is wrong is also reported as empty.
    return [_describe(e, model) for e in found if not (e["type"] == "too_short" and e["input"])]


def key_name(location: Location) -> str:
    """`host[2].name`, counting tables from 1 as a person would."""
    return "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")


def _describe(error: ErrorDetails, model: type[Settings]) -> str:
    location, kind, value = error["loc"], error["type"], error["input"]
    key = key_name(location)
    if kind == "extra_forbidden":
        return f"{key} is not a known key. {_suggest(location, model)}"
    if kind == "missing":
        return f"{key} is missing. Add it."
    if kind == "tuple_type" and len(location) == 1:
        return f"{key} is a list of tables. Start each with [[{key}]], in double brackets."
    if kind == "model_type":
        form = f"[{key}], in single brackets" if len(location) == 1 else "{ key = value }"
        return f"{key} is a table. Write it as {form}."
    context = error.get("ctx", {})
    if kind == "value_error":
        fix = str(context["error"])
    else:
        fix = _FIXES.get(kind, "is not valid. See docs/configuration.md.").format(**context)
    # A web address can hold a password, also one pasted where a host is wanted, and a table anything.
    is_address = any(str(part).endswith("url") for part in location) or "@" in str(value).partition(":")[2]
    if is_address or isinstance(value, dict | list):
        return f"{key} {fix}"
    return f"{key} = {clean(json.dumps(value, default=str, ensure_ascii=False), 120)} {fix}"


def _suggest(location: Location, model: type[Settings]) -> str:
    word = str(location[-1]).lower().replace("-", "_")
    table: type[Table] = model
    for part in location[:-1]:
        if isinstance(part, str):
            table = next(_tables(table.model_fields[part].annotation))
    if word in ("token", "bot_token", "api_key", "key") and issubclass(table, PluginTable) and table.secret:
        return f"Secrets stay out of the config: set ${table.secret.variable}, or name a file in {table.secret.key}."
    if "match" in table.model_fields and word in MatchTable.model_fields:
        return f"Did you mean match = {{ {word} = ... }}?"
    if table is Person and word in ("name", "owner", "user", "users"):
        return "Did you mean owners?"
    if table is Person and word == "chat_id":
        return "Did you mean telegram?"
    if word not in table.model_fields and (home := _home_of(word, model)):
        return f"Did you mean to put it {home}?"
    keys = [field.alias or name for name, field in table.model_fields.items()]
    if close := get_close_matches(word, keys, 1):
        return f"Did you mean {close[0]}?"
    return f"The keys here are {', '.join(keys)}."


def _home_of(word: str, model: type[Settings]) -> str | None:
    """Says where a key belongs, if that is the top of the file or a table of which there is only one."""
    if word in model.model_fields:
        return "at the top of the file, above every [table]"
    for name, field in model.model_fields.items():
        if field.default != () and any(word in table.model_fields for table in _tables(field.annotation)):
            return "under [ssh], or in a lane's ssh = { ... }" if name == "ssh" else f"under [{name}]"
    return None


def _tables(annotation: Any) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables(argument)
