"""Recognises the nodes of EKS, ParallelCluster and Batch, which come and go with their scheduler's jobs."""

from watchdog.lanes.aws.replies import Instance

_EKS_NAMES = ("eks:eks-cluster-name", "aws:eks:cluster-name", "eks:cluster-name")
_EKS_MARKS = ("karpenter.sh/nodepool", "eks:nodegroup-name")
_KUBERNETES = "kubernetes.io/cluster/"
_OR = "set watch_cluster_nodes = true to sample the machines themselves."


def left_to_cluster(instance: Instance) -> str | None:
    """Returns the remark that covers a cluster's node, which is the same for all of them, or `None` for no node."""
    tags = instance.tags
    names = [
        *(tags[key] for key in _EKS_NAMES if key in tags),
        *(key.removeprefix(_KUBERNETES) for key in tags if key.startswith(_KUBERNETES)),
    ]
    if names or any(key in tags for key in _EKS_MARKS) or instance.operator.principal.startswith("eks."):
        which = f"the EKS cluster {names[0]}" if names else "EKS"
        return (
            f"the GPU nodes of {which} are left to a [[kubernetes]] lane. If you have none, add one, or {_OR}"
        )
    # Slurm runs no job on these, so no other lane would see their GPUs.
    is_outside_slurm = tags.get("parallelcluster:node-type") in ("HeadNode", "LoginNode")
    if "parallelcluster:cluster-name" in tags and not is_outside_slurm:
        which = f"the ParallelCluster {tags['parallelcluster:cluster-name']}"
        return f"the GPU nodes of {which} are left to a [[slurm]] lane. If you have none, add one, or {_OR}"
    if "AWSBatchServiceTag" in tags:
        return f"the GPU nodes of AWS Batch are left to Batch, and no lane watches its jobs. You can {_OR}"
    return None
