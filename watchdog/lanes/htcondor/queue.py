"""Reads `condor_q -global`, which gives what it can when some schedds do not answer."""

import re
from dataclasses import dataclass, field

from watchdog.errors import WatchdogError
from watchdog.lanes.htcondor import ads
from watchdog.lanes.htcondor.ads import Ad
from watchdog.text import clean, some_of

# This goes to standard error, so it can land in the middle of the JSON. The lines after it are the causes.
_FAILURE = re.compile(r"\n?-- Failed to fetch ads from:? (.*)\n?((?:[A-Za-z_]+:-?[0-9]+:.*\n)+|\n)?")


@dataclass(frozen=True)
class Queue:
    """The GPU jobs of the schedds that answered."""

    jobs: list[Ad] = field(default_factory=list)
    gap: str | None = None
    """Why some jobs, or all, are missing."""
    failed: frozenset[str] | None = None
    """The machines whose schedds did not answer, if that is the whole of the gap."""

    def may_lack(self, global_id: str) -> bool:
        """Says whether a job can exist without being here. Its id starts with its schedd's name."""
        machine = global_id.partition("#")[0].rpartition("@")[2]
        return bool(self.gap) and "#" in global_id and (self.failed is None or machine in self.failed)


def parse(text: str, status: str) -> Queue:
    """The exit status is that of the last schedd asked, so only the text shows that an earlier one failed."""
    failed = [clean(found[1].rpartition(" : ")[2]) for found in _FAILURE.finditer(text)]
    if failed:
        gap = f"condor_q got no answer from the schedd on {some_of(failed)}. Check that it runs and allows READ."
        return Queue(ads.salvage(_FAILURE.sub("", text)), gap, frozenset(failed))
    try:
        return Queue(ads.checked("condor_q", text, status))
    except WatchdogError as error:
        return Queue(ads.salvage(text), str(error))
