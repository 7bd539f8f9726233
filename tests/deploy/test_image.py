import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.daemon import QUICK
from tests.support.servers import program
from tests.support.sshd import descendants
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
STATE = "/var/lib/gpu-watchdog"


@pytest.fixture(scope="module")
def buildah(sh, debian, wheels, tmp_path_factory):
    """Builds the image on a local base, and returns a way to run buildah. Only the build has a network, for apt."""
    folder = tmp_path_factory.mktemp("buildah")
    command = (
        program("buildah", "apt-get install buildah"),
        "--root",
        folder / "root",
        "--runroot",
        folder / "run",
        "--storage-driver",
        "vfs",
    )

    def buildah(*arguments):
        return sh(
            "unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command, *arguments
        ).strip()

    base = buildah("from", "scratch")
    sh("cp", "-a", f"{debian}/.", buildah("mount", base))
    buildah("run", "--isolation=chroot", base, "--", "dpkg", "--purge", "openssh-client")
    buildah("commit", "--rm", base, "localhost/base")
    arguments = ("BASE=localhost/base", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels")
    options = ("--pull-never", "--isolation=chroot", "--format=docker", f"--volume={wheels}:/wheels:ro")
    sh(
        *command,
        "bud",
        *options,
        *(f"--build-arg={each}" for each in arguments),
        "-t",
        "localhost/gpu-watchdog",
        REPOSITORY,
    )
    yield buildah
    sh("rm", "-rf", folder)


@pytest.fixture(scope="module")
def image(buildah):
    return json.loads(buildah("inspect", "--type=image", "localhost/gpu-watchdog"))["Docker"]["config"]


def test_the_demo_runs_in_it_as_no_root(buildah, image):
    container = buildah("from", "--pull-never", "localhost/gpu-watchdog")
    run = ("run", "--isolation=chroot", container, "--")
    assert (buildah(*run, "id", "-u"), list(image["Volumes"])) == ("10001", [STATE])
    assert buildah(*run, *image["Entrypoint"], "demo").count("[gpu-idle-escalation]") == 3


def test_it_has_the_extra_for_aws(buildah):
    container = buildah("from", "--pull-never", "localhost/gpu-watchdog")
    code = "from watchdog.transport.aws_auth import Session; print(Session.__module__)"
    assert buildah("run", "--isolation=chroot", container, "--", "python", "-c", code) == "botocore.session"


def test_its_user_has_a_name_and_so_an_ssh_that_runs(buildah):
    container = buildah("from", "--pull-never", "localhost/gpu-watchdog")
    printed = buildah("run", "--isolation=chroot", container, "--", "ssh", "-GT", "localhost").splitlines()
    assert "user gpu-watchdog" in printed
    assert any(line.startswith(f"userknownhostsfile {STATE}/.ssh/") for line in printed)


@pytest.mark.parametrize("uid", [10001, 1234, 4321])
def test_read_only_as_any_user_and_as_pid_1(sh, buildah, image, world, tmp_path, uid):
    """No container engine is used: the image's files and settings are run in namespaces made by hand."""
    root = Path(buildah("mount", buildah("from", "--pull-never", "localhost/gpu-watchdog")))
    port = world.network.add("lab", 0).port
    world.configure(
        **QUICK,
        state_dir=None,
        ssh=None,
        policy={"advisory_after": "1s"},
        host=[{"name": f"ml@127.0.0.1:{port}"}],
    )
    (root / "etc/gpu-watchdog/credentials").mkdir(parents=True)
    (root / "etc/gpu-watchdog/config.toml").write_text(world.config_file.read_text())
    (root / "etc/gpu-watchdog/credentials/ssh_key").write_text(world.network.key_file.read_text())
    with (root / "etc/passwd").open("a") as passwd:  # As in the host's own file, which the manual mounts.
        passwd.write("ml:x:1234:1234::/home/ml:/bin/bash\n")
    sh("cp", "-a", f"{root}{STATE}", tmp_path / "volume")
    mounts = (
        f"mount --bind {root} {root} && mount -o remount,bind,ro {root} && mount -t proc proc {root}/proc"
        f" && mount --rbind /dev {root}/dev && mount --bind {tmp_path}/volume {root}{STATE}"
    )
    variables = [*image["Env"], f"TELEGRAM_BOT_TOKEN={world.telegram.token}"]

    def contained(*argv):
        inside = ("chroot", f"--userspec={uid}:{uid}", root, "env", "-i", *variables, *argv)
        return ["unshare", "-mpf", "--kill-child", "sh", "-c", f'{mounts} && exec "$@"', "sh", *inside]

    with subprocess.Popen(
        contained(*image["Entrypoint"], *image["Cmd"]), stderr=subprocess.PIPE, text=True
    ) as engine:
        try:
            until(lambda: world.telegram.messages or engine.poll() is not None)
            assert sh(*contained(*image["Healthcheck"]["Test"][1:])).startswith("healthy")
            assert ("asyncssh reads" in sh(*contained("gpu-watchdog", "doctor"))) == (uid == 4321)
            daemon = descendants(engine.pid)[0]
            assert f"NSpid:\t{daemon}\t1\n" in Path(f"/proc/{daemon}/status").read_text()
            os.kill(daemon, signal.SIGTERM)
            assert engine.wait(timeout=5) == 0
        finally:
            engine.kill()
            log = engine.stderr.read()
            print(log)
    assert json.loads(log.splitlines()[-1])["event"] == "ended"
