"""The checks that span several keys or tables. They read the file unchecked, so all mistakes can come at once."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from watchdog.config import people
from watchdog.config.file import expand_path
from watchdog.config.mistakes import key_name
from watchdog.config.schema import DestinationTable, LaneTable, PluginTable
from watchdog.errors import WatchdogError


def tables_in(
    raw: dict[str, Any], section: str, *, repeats: bool = True
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the well-formed tables of one section, with their names. The schema reports the others."""
    found = raw.get(section)
    if not repeats and isinstance(found, dict):
        yield section, found
    for number, table in enumerate(found if repeats and isinstance(found, list) else []):
        if isinstance(table, dict):
            yield key_name((section, number)), table


def between_keys(raw: dict[str, Any], plugins: Sequence[type[PluginTable]]) -> Iterator[str]:
    for plugin in plugins:
        seen: dict[str, str] = {}
        field = plugin.title_keys[0]
        required = field in plugin.model_fields and plugin.model_fields[field].is_required()
        for key, table in tables_in(raw, plugin.section, repeats=plugin.repeats):
            yield from plugin.mistakes(key, table, raw)
            yield from _match(key, table, plugins) if "match" in plugin.model_fields else ()
            title = next(
                (table[k] for k in plugin.title_keys if k in table), None if required else plugin.section
            )
            if isinstance(title, str) and seen.setdefault(title.strip(), key) != key:
                yield f"{key}.{field} is the same as in {seen[title.strip()]}. Give each its own {field}."
    for key, table in tables_in(raw, "rule"):
        yield from _rule(key, table, raw, plugins)
    if raw.get("page") is True and "listen" not in raw:
        yield 'page = true needs an address to be served on. Add listen = "127.0.0.1:9835".'
    yield from people.mistakes(tables_in(raw, "person"))


def in_use(raw: dict[str, Any], plugins: Sequence[type[PluginTable]], folder: Path) -> Iterator[str]:
    """Yields what would keep these lanes or destinations from being opened."""
    for plugin in plugins:
        for key, table in tables_in(raw, plugin.section, repeats=plugin.repeats):
            for secret in plugin.secrets_in_use(table):
                try:
                    if isinstance(file := table.get(secret.key, ""), str):
                        secret.read(expand_path(file, folder) if file else None)
                except WatchdogError as error:
                    yield f"{key}: {error}"
            yield from plugin.mistakes_in_use(key, table)


def _match(key: str, table: dict[str, Any], plugins: Sequence[type[PluginTable]]) -> Iterator[str]:
    lanes = [plugin.section for plugin in plugins if issubclass(plugin, LaneTable)]
    glob = table["match"].get("lane") if isinstance(table.get("match"), dict) else None
    if isinstance(glob, str) and not any(fnmatchcase(lane, glob.strip()) for lane in lanes):
        yield f'{key}.match.lane = "{glob}" matches no lane. The lanes are {", ".join(lanes)}.'


def _rule(
    key: str, table: dict[str, Any], raw: dict[str, Any], plugins: Sequence[type[PluginTable]]
) -> Iterator[str]:
    yield from _match(key, table, plugins)
    for plugin in plugins:
        if issubclass(plugin, DestinationTable) and plugin.rule_keys and plugin.section not in raw:
            # The first key says where to send. The others only refine that, and do no harm alone.
            first = next(iter(plugin.rule_keys.model_fields))
            if first in table:
                yield f"{key}.{first} has nothing to send with. Add a {plugin.heading()} table."
