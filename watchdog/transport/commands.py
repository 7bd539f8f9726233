"""The Slurm listings as plain commands, for logins that allow a few commands and no shell.

They match the `slurm` requests in remote.sh. No word needs quoting, because such wrappers strip quotes.
"""

from collections.abc import Sequence
from typing import Literal

SlurmQuery = Literal["json", "jobs", "detail", "nodes", "pending", "gres"]
_COLUMNS = ("A", "i", "T", "u", "S", "e", "N", "P", "a", "Z", "j", "k")
_PENDING = (
    "Reason UserName EligibleTime NumNodes MaxNodes NumTasks tres-per-node tres-per-job tres-per-task "
    "Partition Feature Name"
)
_HOLDING = "--states=R,CF,S,ST,SI,RS"
_GRES = "NodeList Partition StateCompact Gres GresUsed Features"


def _format(columns: str, separator: str) -> str:
    return "--Format=" + ",".join(f"{column}:{separator}" for column in columns.split())


def slurm(what: SlurmQuery, users: Sequence[str], separator: str) -> list[str]:
    who = [] if "*" in users else [f"--user={','.join(users)}"] if users else ["--me"]
    columns = "".join(f"{separator}%{column}" for column in _COLUMNS) + separator
    return {
        "json": ["squeue", "--json", "--all", _HOLDING, *who],
        "jobs": ["squeue", "--noheader", "--all", "--array", _HOLDING, *who, f"--format={columns}"],
        "detail": ["scontrol", "--all", "--details", "show", "job"],
        "nodes": ["sinfo", "--noheader", "--all", "--Node", "--format=%N,%o"],
        "pending": ["squeue", "--noheader", "--all", "--array", "--states=PD", _format(_PENDING, separator)],
        "gres": ["sinfo", "--noheader", "--all", "--Node", _format(_GRES, separator)],
    }[what]
