"""Poses as `squeue`, `scontrol` or `sinfo` of a cluster that runs 50,000 jobs, with 20,000 more waiting.

The arguments are the form of listing that it has, the number of jobs that hold a GPU, and then the command.
"""

import json
import sys
from pathlib import Path

JOBS, WAITING, STARTED = 50_000, 20_000, 1_790_000_000


def as_json():
    """Returns a pattern for one job. Like those of Slurm 24.05 it takes 14 kB, most of it fields that are not read."""
    number = {"set": True, "infinite": False, "number": STARTED}
    cores = [{"index": n, "status": ["UNALLOCATED"]} for n in range(48)]
    job = {
        "job_id": "%(id)d",
        "name": "%(name)s",
        "job_state": ["RUNNING"],
        "user_id": 1500,
        "user_name": "%(user)s",
        "account": "%(account)s",
        "partition": "gpu",
        "nodes": "%(node)s",
        "batch_host": "%(node)s",
        "gres_detail": "%(gres_list)s",
        "start_time": number,
        "current_working_directory": "%(folder)s",
        "standard_output": "%(folder)s/slurm-%(id)d.out",
        "job_resources": {"nodes": {"allocation": [{"sockets": [{"cores": cores}]}]}},
    }
    job |= {f"number_{n}": number for n in range(50)} | {f"some_text_{n}": "" for n in range(75)}
    text = json.dumps(job, indent=2).replace('"%(id)d"', "%(id)d").replace('"%(gres_list)s"', "%(gres_list)s")
    return text.replace("\n", "\n    ")


def jobs(with_gpus):
    for n in range(JOBS):
        gres = f"gpu:h100:1(IDX:{n % 8})" * (n < with_gpus)
        user, name = f"user{n % 2000}", f"sweep-{n // 100}-seed{n % 100}"
        yield {
            "id": n + 1,
            "name": name,
            "user": user,
            "account": f"team{n % 200}",
            "node": f"node{n // 8}",
        } | {
            "folder": f"/scratch/{user}/runs/{name}",
            "gres": gres,
            "gres_list": json.dumps([gres] * bool(gres)),
        }


def output(form, with_gpus, program, arguments):
    separator = arguments[-1].rpartition(":" if "--Format" in arguments[-1] else "%k")[2]
    nodes = (f"node{n}" for n in range(with_gpus // 8))
    if "--json" in arguments and form == "json":
        yield '{\n  "jobs": ['
        pattern = as_json()
        yield from ("," * (job["id"] > 1) + pattern % job for job in jobs(with_gpus))
        yield '],\n  "errors": []\n}'
    elif "--json" in arguments:
        sys.exit("squeue: unrecognized option '--json'")
    elif "--states=PD" in arguments:
        row = "Priority|user{0}|{1}|1|0|1|gres/gpu:{2}|N/A|N/A|gpu|(null)|next-{1}|".replace("|", separator)
        yield from (row.format(n % 2000, STARTED + n, 1 + n % 8) for n in range(WAITING))
    elif program == "squeue":
        row = f"|%(id)d|%(id)d|RUNNING|%(user)s|{STARTED}|NONE|%(node)s|gpu|%(account)s|%(folder)s|%(name)s|(null)|"
        yield from (row.replace("|", separator) % job for job in jobs(with_gpus))
    elif program == "scontrol":
        unread = "   Priority=4294901759 Nice=0 QOS=normal Requeue=1\n" * 12
        record = (
            f"JobId=%(id)d JobName=%(name)s\n   UserId=%(user)s(1500)\n{unread}   BatchHost=%(node)s\n"
            f"     Nodes=%(node)s CPU_IDs=0-7 Mem=0 GRES=%(gres)s\n   MinCPUsNode=1\n{unread}   StdOut=%(folder)s/out\n"
        )
        yield from (record % job for job in jobs(with_gpus))
        yield from (
            f"JobId={JOBS + 1 + n} JobName=next\n   UserId=u(1)\n{unread * 2}" for n in range(WAITING)
        )
    elif "--Format" in arguments[-1]:
        yield from (
            f"{node}|gpu|alloc|gpu:h100:8|gpu:h100:8(IDX:0-7)|ib|".replace("|", separator) for node in nodes
        )
    else:
        yield from (f"{node},{node}" for node in nodes)


if __name__ == "__main__":
    form, with_gpus, program, *arguments = sys.argv[1:]
    sys.stdout.writelines(f"{line}\n" for line in output(form, int(with_gpus), program, arguments))
    if "--states=R" in " ".join(arguments):
        with (Path.home() / "listings").open("a") as file:
            print(file=file)
