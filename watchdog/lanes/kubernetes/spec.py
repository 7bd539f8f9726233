"""Registers the Kubernetes lane, and has its `[[kubernetes]]` table."""

from functools import partial

from watchdog.config.schema import ClusterTable
from watchdog.config.values import Duration, LaneFile, Line, Words
from watchdog.lanes import Lane
from watchdog.lanes.spec import LaneContext, LaneSpec


class KubernetesTable(ClusterTable):
    """One cluster."""

    section = "kubernetes"
    title_keys = ("name", "context")

    name: Line | None = None
    kubeconfig: LaneFile | None = None
    context: Line | None = None
    allow_exec: bool = False
    leak_namespaces: Words = ()
    leak_after: Duration = 6 * 3600.0


def _open(table: KubernetesTable, context: LaneContext) -> Lane:
    import anyio

    from watchdog.lanes.kubernetes.lane import KubernetesLane
    from watchdog.transport import kubeconfig

    connect = partial(kubeconfig.connect, table.kubeconfig, table.context, allow_exec=table.allow_exec)
    lane = KubernetesLane(
        table, partial(anyio.to_thread.run_sync, connect), context.config.prometheus_key(table)
    )
    return context.closing(lane)


SPEC = LaneSpec(
    KubernetesTable,
    "Kubernetes",
    _open,
    "[[kubernetes]]   # add prometheus_url to sample its pods\ncontext = {value}",
)
