"""Finds and reads the config file, and reports all its faults at once."""

import hashlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from watchdog.config import faults as wording
from watchdog.config.file import expand_path, find, read
from watchdog.config.schema import LANES, LaneTable, ScrapedTable, Settings
from watchdog.config.secrets import RUNPOD_KEY, TELEGRAM_TOKEN, Secret, add_credentials
from watchdog.config.state_dir import default_state_dir
from watchdog.config.values import parse_target
from watchdog.errors import ConfigError, WatchdogError
from watchdog.model import Endpoint, SshOptions
from watchdog.policy.limits import Layer, Rule, Rulebook

VARIABLES = {"EPM_GPU_IDLE_ADVISORY_MIN": "advisory_after", "EPM_GPU_IDLE_ESCALATION_MIN": "escalation_after"}


@dataclass(frozen=True)
class Config:
    path: Path | None
    settings: Settings
    rules: Rulebook

    def ssh_for(self, lane: LaneTable) -> SshOptions:
        """The lane's own `ssh` keys over `[ssh]`."""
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
        """Stands for the options in what is stored, because an address can hold a password."""
        options = self.prometheus_for(lane)
        return hashlib.sha256(repr(options).encode()).hexdigest()[:12] if options else None


class PrometheusOptions(NamedTuple):
    url: str
    token_file: Path | None
    tenant: str | None
    selector: str | None


def endpoint_at(address: str, ssh: SshOptions, name: str | None = None) -> Endpoint:
    """The endpoint for `[user@]host[:port]`."""
    user, host, port = parse_target(address)
    return Endpoint(name or host, host, replace(ssh, user=user or ssh.user, port=port or ssh.port))


def load(
    given: Path | None, *, required: bool = False, lanes: bool = False, telegram: bool = False
) -> Config:
    """Reads the config. `lanes` and `telegram` say whose files and secrets the command needs."""
    path, required = find(given), required or lanes
    if path is None and required:
        raise ConfigError(["There is no config file. Write one with `gpu-watchdog init`, or give --config."])
    raw = read(path) if path else {}
    folder = path.absolute().parent if path else Path.cwd()
    if path:
        add_credentials(raw, folder)
        raw.setdefault("state_dir", str(default_state_dir(path).absolute()))
    faults, settings = [], None
    try:
        settings = Settings.model_validate(raw, context={"folder": folder, "lanes": lanes})
    except ValidationError as error:
        faults += wording.describe(error)
    faults += _cross_check(raw)
    if telegram and isinstance(raw.get("telegram"), dict):
        faults += _check_secret(TELEGRAM_TOKEN, "telegram", raw["telegram"], folder)
        if "chat_id" not in raw["telegram"]:
            faults.append("telegram.chat_id is missing. `gpu-watchdog doctor` finds it for you.")
    if lanes:
        for key, table in _tables(raw, "runpod"):
            faults += _check_secret(RUNPOD_KEY, key, table, folder)
    if required and not faults and not any(raw.get(lane) for lane in LANES):
        faults.append(f"there is nothing to watch. Add one of {', '.join(f'[[{lane}]]' for lane in LANES)}.")
    faults = [f"{path}: {fault}" for fault in faults]
    from_environment = list(_environment(faults))
    if faults or settings is None:
        raise ConfigError(faults)
    return Config(path, settings, _rulebook(settings, from_environment))


def _tables(raw: dict[str, Any], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The well-formed tables of one list, with their names. The schema reports the others."""
    tables = raw.get(name)
    for number, table in enumerate(tables if isinstance(tables, list) else []):
        if isinstance(table, dict):
            yield wording.key_name((name, number)), table


def _cross_check(raw: dict[str, Any]) -> Iterator[str]:
    telegram = raw.get("telegram")
    if isinstance(telegram, dict) and "quiet_hours" in telegram and "time_zone" not in telegram:
        yield 'telegram.time_zone is missing, and quiet_hours needs it. Add one like "Europe/Berlin".'
    for lane in LANES:
        seen: dict[str, str] = {}
        field = "project" if lane == "gcp" else "name"
        for key, table in _tables(raw, lane):
            title = table.get(field, table.get("context", lane) if lane in ("runpod", "kubernetes") else None)
            if table.get("sample_via") == "prometheus" and not table.get(
                "prometheus_url", raw.get("prometheus_url")
            ):
                yield f'{key}.prometheus_url is missing, and sample_via = "prometheus" needs it. Add it.'
            if isinstance(title, str) and seen.setdefault(title.strip(), key) != key:
                yield f"{key}.{field} is the same as in {seen[title.strip()]}. Give each its own {field}."
    for key, table in _tables(raw, "host"):
        if "address" not in table and isinstance(table.get("name"), str):
            try:
                parse_target(table["name"])
            except ValueError:
                yield f"{key}.address is missing, and the name cannot serve as one. Add it."
    for key, table in _tables(raw, "rule"):
        glob = table["match"].get("lane") if isinstance(table.get("match"), dict) else None
        if isinstance(glob, str) and not any(fnmatchcase(lane, glob.strip()) for lane in LANES):
            yield f'{key}.match.lane = "{glob}" matches no lane. The lanes are {", ".join(LANES)}.'
        if "chat_id" in table and "telegram" not in raw:
            yield f"{key}.chat_id has no bot to send with. Add a [telegram] table."


def _check_secret(secret: Secret, key: str, table: dict[str, Any], folder: Path) -> Iterator[str]:
    file = table.get(secret.key)
    if file is None or isinstance(file, str):
        try:
            secret.read(expand_path(file, folder) if file else None)
        except WatchdogError as error:
            yield f"{key}: {error}"


def _environment(faults: list[str]) -> Iterator[Layer]:
    for variable, key in VARIABLES.items():
        if text := os.environ.get(variable, "").strip():
            try:
                minutes = float(text)
            except ValueError:
                minutes = math.nan
            if math.isfinite(minutes * 120):
                yield Layer(f"${variable}", {key: max(minutes, 0) * 60})
            else:
                faults.append(f"{variable}={text} is not a number of minutes. Write one like 30 or 7.5.")


def _rulebook(settings: Settings, from_environment: list[Layer]) -> Rulebook:
    rules = [
        Rule(
            Layer(f"rule[{number}]", {key: v for key, v in rule if v is not None and key != "match"}),
            {key: glob for key, glob in rule.match if isinstance(glob, str)},
            rule.match.labels,
        )
        for number, rule in enumerate(settings.rule, 1)
    ]
    policy = Layer("[policy]", {key: value for key, value in settings.policy if value is not None})
    return Rulebook([policy, *from_environment], rules)
