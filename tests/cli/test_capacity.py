"""`capacity` on a Slurm cluster whose commands are stand-ins."""

import json

import pytest

from tests.support.daemon import QUICK
from watchdog.demo.machine import slurm_job, write_program

SINFO = """#!/bin/sh
case $4 in --Format=*) ;; *) exit ;; esac
sed "s/|/${4##*:}/g" <<END
a|gpu|alloc|gpu:4|gpu:4||
b|gpu|drng|gpu:4|gpu:4||
c|gpu|idle|gpu:2|gpu:0||
d|gpu|idle|gpu:2|gpu:0||
END
"""


@pytest.fixture
def login(world):
    world.network.add("a", 90, 0, 0, 90)
    world.network.add("b", 0, 0, 0, 90)
    login = world.network.add("login").machine
    login.run_jobs(slurm_job(7, "wide", "a,b", "gpu:4(IDX:0-3)", "gpu:4(IDX:0-3)", account="vision"))
    write_program(login.folder / "bin/sinfo", SINFO)
    world.configure(**QUICK, slurm=[{"name": "lab", "login": "login", "users": ["*"]}])
    return login


def test_idle_cards_count_now_and_later_and_on_a_draining_node_only_later(daemons, login):
    def cluster(*options):
        return json.loads(daemons.command("capacity", "--json", *options).stdout)["clusters"][0]

    alone = cluster()
    assert (alone["allocated"], alone["idle"], alone["owners"][0]["idle"]) == (4, 2, 2)
    daemons.start()
    labels = daemons.until_state("wide", "busy")["labels"]
    assert labels == {"cluster": "lab", "partition": "gpu", "account": "vision"}
    assert cluster()["idle"] == 2
    daemons.stop()
    done = daemons.command("capacity", "--at", "0s")
    assert (done.returncode, done.stdout.splitlines()[-1].split()[:5]) == (
        0,
        ["wide", "ml-team", "8", "5", "partial"],
    )
    assert cluster("--at", "3d ago")["allocated"] is None


def test_room_on_one_node(daemons, login):
    for options, status, said in (
        (("4",), 0, "Need 4, have 4: enough."),
        (("4", "--one-node"), 1, "Need 4 on one node, have 2: not enough."),
        (("2", "--one-node"), 0, "Need 2 on one node, have 2: enough."),
    ):
        done = daemons.command("capacity", "--need", *options)
        assert (done.returncode, said in done.stdout) == (status, True)


def test_a_failed_listing_is_no_shortage(world, daemons, login):
    write_program(world.network.add("dead").machine.folder / "bin/squeue", "#!/bin/sh\necho no; exit 1\n")
    world.configure(slurm=[{"name": "lab", "login": "login"}, {"name": "dead", "login": "dead"}])
    done = daemons.command("capacity", "--need", "5")
    assert "Need 5: cannot tell, because dead could not be listed. The others have at most 4." in done.stdout
    assert (done.returncode, "not enough" in done.stdout) == (1, False)
    for need, status, enough in (("5", 1, None), ("4", 0, True)):
        done = daemons.command("capacity", "--need", need, "--json")
        assert (done.returncode, json.loads(done.stdout)["enough"]) == (status, enough)


@pytest.mark.parametrize("options", [("--one-node",), ("--at", "1h", "--need", "1"), ("--at", "soon")])
def test_options_that_make_no_sense(daemons, login, options):
    done = daemons.command("capacity", *options)
    assert (done.returncode, options[0] in done.stderr) == (2, True)
