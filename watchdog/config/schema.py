"""The config's own tables, and the base classes of those that lanes and destinations add.

docs/configuration.md describes each key.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import time
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from watchdog.config.people import Person
from watchdog.config.secrets import Secret
from watchdog.config.state_dir import default_state_dir
from watchdog.config.table import Table as Table
from watchdog.config.values import (
    Amount,
    AnyPath,
    Duration,
    Hours,
    Interval,
    Jump,
    LaneFile,
    Line,
    LineOrEmpty,
    Listen,
    TimeOfDay,
    Url,
    Words,
    Zone,
)
from watchdog.policy.thresholds import Layer, Rule


class WorkloadPolicy(Table):
    """The thresholds that `[policy]` and a rule can both set. The defaults are those of `Thresholds`."""

    idle_percent: Annotated[Amount, Field(lt=100)] | None = None
    advisory_after: Duration | None = None
    escalation_after: Duration | None = None
    backstop_after: Duration | None = None
    remind_after: Duration | None = None
    once_per_phase: bool | None = None
    gpu_phases: Words | None = None
    partial_after: Duration | None = None
    hang_after: Duration | None = None
    low_use_percent: Annotated[Amount, Field(lt=100)] | None = None
    low_use_after: Duration | None = None
    unused_runs: Annotated[int, Field(ge=0)] | None = None
    loud_gpu_hours: Amount | None = None
    escalate_at_usd: Amount | None = None
    unobservable_after: Duration | None = None
    linger_after: Duration | None = None
    idle_ok_cap: Duration | None = None


class PolicyTable(WorkloadPolicy):
    """`[policy]`."""

    contention_after: Duration | None = None
    blind_after: Duration | None = None


class MatchTable(Table):
    """The globs and the least size that say which subjects a rule is for."""

    lane: Line | None = None
    name: Line | None = None
    owner: LineOrEmpty | None = None
    """The empty glob is for subjects with no owner."""
    labels: dict[str, str] = Field(default_factory=dict)
    min_gpus: Annotated[int, Field(ge=0)] = 0
    min_usd_per_hour: Amount = 0

    def as_rule(self, layer: Layer, *, continues: bool = False) -> Rule:
        globs = {key: glob for key, glob in self if isinstance(glob, str)}
        return Rule(layer, globs, self.labels, self.min_gpus, self.min_usd_per_hour, continues)


class RuleTable(WorkloadPolicy):
    """`[[rule]]`, without the keys that destinations add to it."""

    match: MatchTable
    ignore: bool | None = None
    usd_per_hour: Amount | None = None
    owner: Line | None = None
    continues: bool = Field(False, alias="continue")


class SshTable(Table):
    """`[ssh]`, or a lane's own `ssh`."""

    user: Line | None = None
    port: Annotated[int, Field(gt=0, lt=65536)] | None = None
    key_file: LaneFile | None = None
    known_hosts: AnyPath | None = None
    config_file: LaneFile | None = None
    jump: Jump | None = None
    timeout: Interval | None = None
    client: Literal["builtin", "openssh"] | None = None


class Settings(Table):
    """The top of the file, without the tables of lanes and destinations."""

    state_dir: AnyPath = Field(default_factory=default_state_dir)
    sample_every: Interval = 60.0
    discover_every: Interval = 120.0
    keep_samples: Duration = 7 * 86400.0
    keep_totals: Duration = 400 * 86400.0
    listen: Listen | None = None
    page: bool = False
    prometheus_url: Url | None = None
    heartbeat_url: Url | None = None
    policy: PolicyTable = Field(default_factory=PolicyTable)
    rule: tuple[RuleTable, ...] = ()
    person: tuple[Person, ...] = ()
    ssh: SshTable = Field(default_factory=SshTable)


class PluginTable(Table):
    """The table of a lane or a destination. Its class says how the config reader is to treat it."""

    section: ClassVar[str]
    """Its name in the file."""
    repeats: ClassVar[bool] = True
    """It is written in double brackets, and there can be several."""
    title_keys: ClassVar[tuple[str, ...]] = ("name",)
    """The first of these that is set tells it from the others of its section."""
    secret: ClassVar[Secret | None] = None
    credentials: ClassVar[tuple[tuple[str, str], ...]] = ()
    """More systemd credentials than that of `secret`: the name of each, and the key that it fills."""

    @classmethod
    def heading(cls) -> str:
        return f"[[{cls.section}]]" if cls.repeats else f"[{cls.section}]"

    @property
    def title(self) -> str:
        return str(next(filter(None, (getattr(self, key, None) for key in self.title_keys)), self.section))

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        """Yields what is wrong between keys. It gets the file unchecked, so that all mistakes can come at once."""
        yield from ()

    @classmethod
    def secrets_in_use(cls, table: dict[str, Any]) -> Iterator[Secret]:
        """Yields the secrets that a command which opens this table needs."""
        if cls.secret:
            yield cls.secret

    @classmethod
    def mistakes_in_use(cls, key: str, table: dict[str, Any]) -> Iterator[str]:
        """Yields what is wrong only for a command that opens it."""
        yield from ()


class LaneTable(PluginTable):
    """The keys that every lane has."""

    ssh: SshTable = Field(default_factory=SshTable)
    phase_log: Line | None = None
    blind_after: Duration | None = None


class ScrapedTable(LaneTable):
    """A lane that can be sampled through Prometheus."""

    prometheus_url: Url | None = None
    prometheus_token_file: LaneFile | None = None
    prometheus_tenant: Line | None = None
    prometheus_selector: Line | None = None

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        if table.get("sample_via") == "prometheus" and not table.get(
            "prometheus_url", config.get("prometheus_url")
        ):
            yield f'{key}.prometheus_url is missing, and sample_via = "prometheus" needs it. Add it.'


class ClusterTable(ScrapedTable):
    """A lane with a scheduler, whose capacity can be asked for."""

    usd_per_gpu_hour: Amount | None = None


class DestinationTable(PluginTable):
    """The table of a destination."""

    rule_keys: ClassVar[type[Table] | None] = None
    """The keys that it adds to a rule. They reach it as an alert's routing."""

    def operator_channels(self) -> Sequence[str]:
        """Returns the channels that each get a copy of every alert. The empty one is picked at the time of sending."""
        return [""]

    def owner_channel(
        self, owner: str, person: Person | None, routing: Mapping[str, int | str]
    ) -> int | str | None:
        """Returns an owner's own channel, which gets a copy too. `None` if they have none but the operators'."""
        return None


class AudienceTable(DestinationTable):
    """A destination that people read."""

    time_zone: Zone = "UTC"
    quiet_hours: Hours | None = None
    ring_above_usd_per_hour: Amount | None = None
    digest: Literal["daily", "weekly"] | None = None
    digest_at: TimeOfDay = time(9)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        if "quiet_hours" in table and "time_zone" not in table:
            yield f'{key}.time_zone is missing, and quiet_hours needs it. Add one like "Europe/Berlin".'
