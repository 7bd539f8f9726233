"""Finds and reads the config file, and reports all its mistakes at once."""

import functools
import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import GenericAlias
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError, create_model

from watchdog.config import cross_keys
from watchdog.config.file import find, read
from watchdog.config.mistakes import describe
from watchdog.config.people import People
from watchdog.config.schema import (
    DestinationTable,
    LaneTable,
    PluginTable,
    RuleTable,
    ScrapedTable,
    Settings,
    Table,
)
from watchdog.config.secrets import credential_file
from watchdog.config.state_dir import default_state_dir
from watchdog.config.values import parse_target
from watchdog.errors import ConfigError
from watchdog.model import Endpoint, SshOptions
from watchdog.policy.thresholds import Layer, Rulebook

T = TypeVar("T", bound=LaneTable)

VARIABLES = {"EPM_GPU_IDLE_ADVISORY_MIN": "advisory_after", "EPM_GPU_IDLE_ESCALATION_MIN": "escalation_after"}


@dataclass(frozen=True)
class Config:
    """A config file and the environment, checked."""

    path: Path | None
    settings: Settings
    rules: Rulebook
    lanes: tuple[LaneTable, ...]
    destinations: tuple[DestinationTable, ...]

    @functools.cached_property
    def people(self) -> People:
        return People(self.settings.person)

    def tables(self, kind: type[T]) -> list[T]:
        """Returns the lane tables of one class."""
        return [table for table in self.lanes if isinstance(table, kind)]

    def only(self, lanes: Iterable[LaneTable]) -> "Config":
        """Returns the config with these lane tables in place of its own."""
        return replace(self, lanes=tuple(lanes))

    def ssh_for(self, lane: LaneTable) -> SshOptions:
        """Returns the lane's own `ssh` keys laid over `[ssh]`."""
        values: dict[str, Any] = {}
        for table in (self.settings.ssh, lane.ssh):
            values |= {key: value for key, value in table if value is not None}
        values = {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}
        return SshOptions(**values)

    def prometheus_for(self, lane: LaneTable) -> "PrometheusOptions | None":
        if not isinstance(lane, ScrapedTable) or getattr(lane, "sample_via", "prometheus") != "prometheus":
            return None
        url = lane.prometheus_url or self.settings.prometheus_url
        return (
            PrometheusOptions(
                url, lane.prometheus_token_file, lane.prometheus_tenant, lane.prometheus_selector
            )
            if url
            else None
        )

    def prometheus_key(self, lane: LaneTable) -> str | None:
        """Returns what stands for the options in the store, because an address can hold a password."""
        options = self.prometheus_for(lane)
        return hashlib.sha256(repr(options).encode()).hexdigest()[:12] if options else None


class PrometheusOptions(NamedTuple):
    """How to query one Prometheus."""

    url: str
    token_file: Path | None
    tenant: str | None
    selector: str | None


def endpoint_at(address: str, ssh: SshOptions, name: str | None = None) -> Endpoint:
    """Returns the endpoint for `[user@]host[:port]`."""
    user, host, port = parse_target(address)
    return Endpoint(name or host, host, replace(ssh, user=user or ssh.user, port=port or ssh.port))


def load(
    given: Path | None,
    plugins: Sequence[type[PluginTable]],
    *,
    required: bool = False,
    lanes: bool = False,
    destinations: bool = False,
) -> Config:
    """Reads a config that may have these tables. `lanes` and `destinations` say which the command will open."""
    path, required = find(given), required or lanes
    if path is None and required:
        raise ConfigError(["There is no config file. Write one with `gpu-watchdog init`, or give --config."])
    raw = read(path) if path else {}
    folder = path.absolute().parent if path else Path.cwd()
    if path:
        _add_credentials(raw, plugins, folder)
        raw.setdefault("state_dir", str(default_state_dir(path).absolute()))
    mistakes, settings, model = [], None, _model(tuple(plugins))
    try:
        settings = model.model_validate(raw, context={"folder": folder, "lanes": lanes})
    except ValidationError as error:
        mistakes += describe(error, model)
    mistakes += cross_keys.between_keys(raw, plugins)
    opened = [each for each in plugins if (lanes if issubclass(each, LaneTable) else destinations)]
    mistakes += cross_keys.in_use(raw, opened, folder)
    known_lanes = [each for each in plugins if issubclass(each, LaneTable)]
    if required and not mistakes and not any(raw.get(each.section) for each in known_lanes):
        mistakes.append(
            f"there is nothing to watch. Add one of {', '.join(each.heading() for each in known_lanes)}."
        )
    mistakes = [f"{path}: {mistake}" for mistake in mistakes]
    from_environment = list(_environment(mistakes))
    if mistakes or settings is None:
        raise ConfigError(mistakes)
    sections = ((each, getattr(settings, each.section)) for each in plugins)
    tables = [table for each, value in sections for table in (value if each.repeats else [value])]
    return Config(
        path,
        settings,
        _rulebook(settings, from_environment),
        tuple(table for table in tables if isinstance(table, LaneTable)),
        tuple(table for table in tables if isinstance(table, DestinationTable)),
    )


@functools.cache
def _model(plugins: tuple[type[PluginTable], ...]) -> type[Settings]:
    """Returns `Settings` with a field for each plug-in, and with the keys that destinations add to rules."""
    rule_keys: list[type[Table]] = [
        each.rule_keys for each in plugins if issubclass(each, DestinationTable) and each.rule_keys
    ]
    bases: tuple[type[Table], ...] = (*rule_keys, RuleTable)
    rule = create_model("RuleTable", __base__=bases)
    fields: dict[str, Any] = {"rule": (GenericAlias(tuple, (rule, ...)), ())}
    for each in plugins:
        fields[each.section] = (GenericAlias(tuple, (each, ...)), ()) if each.repeats else (each | None, None)
    return create_model("Settings", __base__=Settings, **fields)


def _add_credentials(raw: dict[str, Any], plugins: Sequence[type[PluginTable]], folder: Path) -> None:
    """Fills the config's empty file keys from the systemd credentials that there are."""
    if (file := credential_file("ssh_key", folder)) and isinstance(raw.setdefault("ssh", {}), dict):
        raw["ssh"].setdefault("key_file", file)
    for plugin in plugins:
        of_secret = [(plugin.secret.variable.lower(), plugin.secret.key)] if plugin.secret else []
        for name, key in (*of_secret, *plugin.credentials):
            if file := credential_file(name, folder):
                for _, table in cross_keys.tables_in(raw, plugin.section, repeats=plugin.repeats):
                    table.setdefault(key, file)


def _environment(mistakes: list[str]) -> Iterator[Layer]:
    for variable, key in VARIABLES.items():
        if text := os.environ.get(variable, "").strip():
            try:
                minutes = float(text)
            except ValueError:
                minutes = math.nan
            if math.isfinite(minutes * 120):
                yield Layer(f"${variable}", {key: max(minutes, 0) * 60})
            else:
                mistakes.append(f"{variable}={text} is not a number of minutes. Write one like 30 or 7.5.")


def _rulebook(settings: Settings, from_environment: list[Layer]) -> Rulebook:
    rules = []
    for number, rule in enumerate(settings.rule, 1):
        given = {key: value for key, value in rule if value is not None and key not in ("match", "continues")}
        values = {key: value for key, value in given.items() if key in RuleTable.model_fields}
        routing = {key: value for key, value in given.items() if key not in values}
        rules.append(rule.match.as_rule(Layer(f"rule[{number}]", values, routing), continues=rule.continues))
    policy = Layer("[policy]", {key: value for key, value in settings.policy if value is not None})
    return Rulebook([policy, *from_environment], rules)
