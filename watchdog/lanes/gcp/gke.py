"""GKE's nodes are VMs of the project, but few let us in, and that is no reason to wake anyone."""

from collections.abc import Sequence
from dataclasses import replace

from watchdog.model import Access, Barrier, Workload
from watchdog.transport.login_checks import LoginChecks

# Its value is empty.
_LABEL = "goog-gke-node"


class GkeNodes:
    """Sorts GKE's nodes into those that answer SSH, which are VMs like any other, and those that never have."""

    def __init__(self, logins: LoginChecks) -> None:
        self._logins = logins
        self._answered: set[str] = set()

    async def with_barriers(self, workloads: Sequence[Workload]) -> tuple[Workload, ...]:
        """Returns the workloads, with each node that has never answered behind a barrier, and those last."""
        nodes = {each.id: each for each in workloads if _LABEL in each.labels and each.stage == "running"}
        self._answered &= nodes.keys()
        doubtful = [node for node in nodes.values() if node.id not in self._answered]
        await self._logins.check(share.endpoint for node in doubtful for share in node.access.shares)
        silent = {}
        for node in doubtful:
            shares = node.access.shares
            if why := self._logins.error(shares[0].endpoint) if shares else node.access.obstacle:
                access = Access(
                    obstacle=f"it is a GKE node that we cannot log in to: {why}", barrier=Barrier("managed")
                )
                silent[node.id] = replace(node, access=access)
            else:
                self._answered.add(node.id)
        return (*(each for each in workloads if each.id not in silent), *silent.values())
