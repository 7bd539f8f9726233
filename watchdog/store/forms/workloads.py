"""The stored forms of workloads, and of what they are made of."""

from watchdog.model import (
    Access,
    Barrier,
    Endpoint,
    Evidence,
    Machine,
    Moment,
    Placed,
    Route,
    Share,
    SshOptions,
    Subject,
    Tunnel,
    Workload,
)
from watchdog.model.workload import Family
from watchdog.store.codec import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    Form,
    HeldIn,
    choice,
    later,
    list_of,
    map_of,
    optional,
    row,
)

MOMENT = Form(Moment, epoch=NUMBER, steady=NUMBER, clock=TEXT)
BARRIER = Form(
    Barrier,
    kind=HeldIn(
        "cause", choice("gateway", "expired", "listing", "adopted", "shared", "unsampled", "managed")
    ),
    name=TEXT,
)
EVIDENCE = Form(
    Evidence,
    cores_busy=optional(NUMBER),
    cores=optional(NUMBER),
    sent=optional(NUMBER),
    received=optional(NUMBER),
    disk=optional(NUMBER),
    people=optional(WHOLE),
    gpu_mib=optional(NUMBER),
    process=optional(TEXT),
)
_SSH = Form(
    SshOptions,
    user=optional(TEXT),
    port=optional(WHOLE),
    key_file=optional(TEXT),
    known_hosts=optional(TEXT),
    config_file=optional(TEXT),
    jump=optional(TEXT),
    timeout=NUMBER,
    client=choice("builtin", "openssh"),
)
_TUNNEL = Form(
    Tunnel, url=TEXT, project=TEXT, zone=TEXT, instance=TEXT, interface=TEXT, credentials_file=optional(TEXT)
)
_ENDPOINT: Form[Endpoint] = Form(
    Endpoint,
    name=TEXT,
    host=optional(TEXT),
    ssh=_SSH,
    via=optional(later(lambda: _ENDPOINT)),
    routes=list_of(Form(Route, address=TEXT, tunnel=optional(_TUNNEL), guess=FLAG)),
    identity=optional(TEXT),
    host_keys=list_of(TEXT),
)
_SHARE = Form(
    Share,
    endpoint=_ENDPOINT,
    indexes=optional(list_of(WHOLE)),
    job=optional(TEXT),
    order=choice("auto", "pci", "minor"),
    devices=list_of(TEXT),
    sluid=optional(TEXT),
)
_ACCESS = Form(
    Access,
    shares=list_of(_SHARE),
    obstacle=optional(TEXT),
    barrier=optional(BARRIER),
    phase_log=optional(TEXT),
    launcher=optional(_ENDPOINT),
    sample_every=optional(NUMBER),
    sampled_by=optional(TEXT),
    prometheus=optional(TEXT),
    pod=optional(TEXT),
    blind_after=optional(NUMBER),
    refusal_advice=optional(TEXT),
)
SUBJECT = Form(
    Subject,
    id=TEXT,
    lineage=TEXT,
    lane=TEXT,
    name=TEXT,
    place=TEXT,
    type=choice(
        "workload",
        "family",
        "detached-run",
        "node",
        "namespace",
        "cluster",
        "project",
        "source",
        "gateway",
        "watchdog",
    ),
    provider_id=optional(TEXT),
    owner=optional(TEXT),
    labels=map_of(TEXT),
    gpu_count=optional(WHOLE),
    gpu_type=optional(TEXT),
    usd_per_hour=optional(NUMBER),
    price_is_estimate=FLAG,
    billing=choice("running", "until-terminated", "reserved", "prepaid"),
    own_hardware=FLAG,
    deadline=optional(NUMBER),
    link=optional(TEXT),
)
# The table `runs` also holds workloads as format 1 wrote them. They read as this form, without `access`.
WORKLOAD = Form(
    Workload,
    **SUBJECT.keys,
    level=choice("job", "pod", "machine", "host"),
    scope=TEXT,
    stage=choice("queued", "booting", "running"),
    started=optional(NUMBER),
    stated_phase=optional(TEXT),
    idle_ok=optional(NUMBER),
    placement=list_of(row(Placed, TEXT, WHOLE, TEXT)),
    family=optional(row(Family, TEXT, TEXT)),
    shared=FLAG,
    access=_ACCESS,
)
MACHINE = Form(
    Machine,
    workload=WORKLOAD,
    presence=choice("starting", "running", "stopping", "halted"),
    machine_type=TEXT,
    accelerator=TEXT,
    cpus=optional(WHOLE),
    spot=FLAG,
    run_prefix=optional(TEXT),
    preemptible_quota=FLAG,
)
