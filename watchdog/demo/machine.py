"""A simulated GPU machine: a home folder, and an `nvidia-smi` that prints what it is told to."""

import json
import time
from pathlib import Path
from typing import Any

# Like the real one, it prints the fields asked for, in that order, and fails on one it does not know.
NVIDIA_SMI = r"""#!/bin/sh
table=${1%%=*}
exec awk -F ', ' -v asked="${1#*=}" '
NR == 1 {
    for (i = 1; i <= NF; i++) column[$i] = i
    n = split(asked, field, ",")
    for (i = 1; i <= n; i++) if (!(field[i] in column)) {
        print "Field \"" field[i] "\" is not a valid field to query.\n"
        exit 2
    }
    next
}
{ for (i = 1; i <= n; i++) printf "%s%s", $column[field[i]], (i < n ? ", " : "\n") }
' "$MACHINE/${table#--query-}"
"""


def write_program(path: Path, text: str) -> None:
    write_whole(path, text, mode=0o755)


def write_whole(path: Path, text: str, mode: int = 0o644) -> None:
    """Replaces a file atomically, so that a probe that runs meanwhile sees the old text or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.chmod(mode)
    draft.replace(path)


class Machine:
    """A simulated GPU machine, kept in a folder that is the home of its SSH logins."""

    nvidia_smi = NVIDIA_SMI

    def __init__(self, folder: Path, *utilisation: float, model: str = "NVIDIA H100 80GB HBM3") -> None:
        self.folder = folder
        self.model = model
        write_program(folder / "bin" / "nvidia-smi", self.nvidia_smi)
        self.set(*utilisation)

    @property
    def environment(self) -> dict[str, str]:
        folder = str(self.folder)
        # With no config named, a real squeue on the PATH would ask the name server for a cluster.
        return {
            "HOME": folder,
            "MACHINE": folder,
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "SLURM_CONF": "/dev/null",
        }

    def set(self, *utilisation: float) -> None:
        """Sets what nvidia-smi reports: one utilisation for each GPU."""
        rows = [self._row(index, util) for index, util in enumerate(utilisation or [0])]
        fields = [name for name, value in rows[0].items() if value is not None]
        lines = [fields, *([str(row[name]) for name in fields] for row in rows[: len(utilisation)])]
        write_whole(self.folder / "gpu", "".join(", ".join(line) + "\n" for line in lines))
        apps = (
            f"{row['uuid']}, {row['memory.used']}, /usr/bin/python3\n" for row in rows if row["memory.used"]
        )
        write_whole(self.folder / "compute-apps", "gpu_uuid, used_memory, process_name\n" + "".join(apps))

    def run_jobs(self, *jobs: dict[str, Any]) -> None:
        """Makes this a login node whose `squeue --json` shows these jobs."""
        write_whole(self.folder / "squeue.json", json.dumps({"errors": [], "jobs": jobs}, indent=1))
        write_program(self.folder / "bin" / "squeue", '#!/bin/sh\nexec cat "$MACHINE/squeue.json"\n')
        write_program(self.folder / "bin" / "sinfo", "#!/bin/sh\n")

    def _row(self, index: int, util: float) -> dict[str, object]:
        return {
            "index": index,
            "uuid": f"GPU-{self.folder.name}-{index}",
            "pci.bus_id": f"00000000:{0x18 + index:02X}:00.0",
            "utilization.gpu": util,
            "utilization.memory": round(util * 0.4),
            "memory.used": 61440,
            "power.draw": f"{115 + 5 * util:.2f}",
            "power.limit": "700.00",
            "encoder.stats.sessionCount": 0,
            **{f"utilization.{engine}": 0 for engine in ("encoder", "decoder", "jpeg", "ofa")},
            "mig.mode.current": "Disabled",
            "pstate": "P0",
            "temperature.gpu": 41,
            "name": self.model,
        }


def slurm_job(job_id: int, name: str, nodes: str, *gres: str, **more: Any) -> dict[str, Any]:
    """Returns a running job, as Slurm 24.05 describes it."""
    started = int(time.time()) - 3600

    def number(value: int) -> dict[str, Any]:
        return {"set": True, "infinite": False, "number": value}

    return {
        "job_id": job_id,
        "name": name,
        "job_state": ["RUNNING"],
        "user_id": 1500,
        "user_name": "ml-team",
        "partition": "gpu",
        "nodes": nodes,
        "gres_detail": gres,
        "start_time": number(started),
        "end_time": number(started + 86400),
        "time_limit": number(1440),
        **more,
    }
