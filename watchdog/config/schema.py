"""The tables and keys of the config file. docs/configuration.md describes each."""

from datetime import time
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

from watchdog.config.state_dir import default_state_dir
from watchdog.config.values import (
    Amount,
    AnyPath,
    ChatId,
    Duration,
    Hours,
    Interval,
    Jump,
    LaneFile,
    Line,
    Listen,
    Person,
    SocketUrl,
    Target,
    TimeOfDay,
    Url,
    Users,
    Words,
    Zone,
)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class WorkloadPolicy(Table):
    """`None` is "not set here". The defaults are those of `policy.limits.Limits`."""

    idle_percent: Annotated[Amount, Field(lt=100)] | None = None
    advisory_after: Duration | None = None
    escalation_after: Duration | None = None
    backstop_after: Duration | None = None
    remind_after: Duration | None = None
    once_per_phase: bool | None = None
    gpu_phases: Words | None = None
    partial_after: Duration | None = None
    hang_after: Duration | None = None
    loud_gpu_hours: Amount | None = None
    unobservable_after: Duration | None = None
    linger_after: Duration | None = None
    idle_ok_cap: Duration | None = None


class PolicyTable(WorkloadPolicy):
    contention_after: Duration | None = None
    blind_after: Duration | None = None


class MatchTable(Table):
    lane: Line | None = None
    name: Line | None = None
    owner: Line | None = None
    labels: dict[str, str] = Field(default_factory=dict)


class RuleTable(WorkloadPolicy):
    match: MatchTable
    ignore: bool | None = None
    usd_per_hour: Amount | None = None
    chat_id: ChatId | None = None
    message_thread_id: Annotated[int, Field(gt=0)] | None = None


class TelegramTable(Table):
    chat_id: ChatId | None = None
    token_file: AnyPath | None = None
    api_url: Url = "https://api.telegram.org"
    message_thread_id: Annotated[int, Field(gt=0)] | None = None
    commands: bool = False
    allowed_users: tuple[Person, ...] = ()
    time_zone: Zone = "UTC"
    quiet_hours: Hours | None = None
    ring_above_usd_per_hour: Amount | None = None
    digest: Literal["daily", "weekly"] | None = None
    digest_at: TimeOfDay = time(9)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)


class SshTable(Table):
    user: Line | None = None
    port: Annotated[int, Field(gt=0, lt=65536)] | None = None
    key_file: LaneFile | None = None
    known_hosts: AnyPath | None = None
    config_file: LaneFile | None = None
    jump: Jump | None = None
    timeout: Interval | None = None
    client: Literal["builtin", "openssh"] | None = None


class LaneTable(Table):
    lane: ClassVar[str]
    ssh: SshTable = Field(default_factory=SshTable)
    phase_log: Line | None = None
    blind_after: Duration | None = None

    @property
    def title(self) -> str:
        """Tells it from the other tables of its lane."""
        return str(getattr(self, "name", None) or getattr(self, "project", self.lane))


class HintTable(Table):
    text: Line
    hint: Line


class GcpTable(LaneTable):
    lane = "gcp"
    project: Line
    credentials_file: LaneFile | None = None
    connect: Literal["auto", "external", "internal", "iap"] = "auto"
    phase_attribute: Annotated[str, Field(pattern=r"^[\w-]+/[\w-]+$")] = "eps/phase"
    api_url: Url = "https://compute.googleapis.com"
    iap_url: SocketUrl = "wss://tunnel.cloudproxy.app"
    oslogin_url: Url = "https://oslogin.googleapis.com"
    storage_url: Url = "https://storage.googleapis.com"
    run_prefix_key: str = "benchmark-run-prefix"
    run_files: AnyPath | None = None
    done_marker: Line = "DONE"
    failed_marker: Line = "FAILED"
    exit_code_file: Line = "exit_code.txt"
    log_file: Line = "vm.log"
    results_folder: Line = "results"
    send_log_tail: bool = False
    hints: tuple[HintTable, ...] = ()


class RunpodTable(LaneTable):
    lane = "runpod"
    name: Line | None = None
    api_key_file: AnyPath | None = None
    api_url: Url = "https://api.runpod.io"


class ScrapedTable(LaneTable):
    """A lane that can be sampled through Prometheus."""

    prometheus_url: Url | None = None
    prometheus_token_file: LaneFile | None = None
    prometheus_tenant: Line | None = None
    prometheus_selector: Line | None = None


class ClusterTable(ScrapedTable):
    usd_per_gpu_hour: Amount | None = None


class SlurmTable(ClusterTable):
    lane = "slurm"
    name: Line
    login: Target | None = None
    users: Annotated[Users, Field(min_length=1)] | None = None
    sample_via: Literal["ssh", "srun", "prometheus"] = "ssh"
    srun_every: Interval = 300.0
    gpu_order: Literal["auto", "pci", "minor"] = "auto"


class KubernetesTable(ClusterTable):
    lane = "kubernetes"
    name: Line | None = None
    kubeconfig: LaneFile | None = None
    context: Line | None = None
    allow_exec: bool = False
    leak_namespaces: Words = ()
    leak_after: Duration = 6 * 3600.0

    @property
    def title(self) -> str:
        return self.name or self.context or self.lane


class HtcondorTable(ClusterTable):
    lane = "htcondor"
    name: Line
    login: Target | None = None
    sample_via: Literal["ssh", "prometheus"] = "ssh"


class HostTable(ScrapedTable):
    lane = "host"
    name: Line
    address: Target | None = None
    sample_via: Literal["ssh", "prometheus"] = "ssh"
    owner: Line | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    usd_per_hour: Amount | None = None


class Settings(Table):
    state_dir: AnyPath = Field(default_factory=default_state_dir)
    sample_every: Interval = 60.0
    discover_every: Interval = 120.0
    keep_samples: Duration = 7 * 86400.0
    keep_totals: Duration = 400 * 86400.0
    listen: Listen | None = None
    prometheus_url: Url | None = None
    heartbeat_url: Url | None = None
    policy: PolicyTable = Field(default_factory=PolicyTable)
    rule: tuple[RuleTable, ...] = ()
    telegram: TelegramTable | None = None
    ssh: SshTable = Field(default_factory=SshTable)
    gcp: tuple[GcpTable, ...] = ()
    runpod: tuple[RunpodTable, ...] = ()
    slurm: tuple[SlurmTable, ...] = ()
    kubernetes: tuple[KubernetesTable, ...] = ()
    htcondor: tuple[HtcondorTable, ...] = ()
    host: tuple[HostTable, ...] = ()

    @property
    def lanes(self) -> tuple[LaneTable, ...]:
        return (*self.gcp, *self.runpod, *self.slurm, *self.kubernetes, *self.htcondor, *self.host)


LANES = tuple(
    table.lane for table in (GcpTable, RunpodTable, SlurmTable, KubernetesTable, HtcondorTable, HostTable)
)
