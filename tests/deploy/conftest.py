"""These tests need root, take minutes, and download packages. Run them with `make test-deploy`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import program, unavailable

REPOSITORY = Path(__file__).parents[2]
# Installing is the one thing here that leaves loopback, so it runs with the caller's own settings.
OUTSIDE = dict(os.environ)


def run(*argv, **more):
    done = subprocess.run(
        list(map(str, argv)), **{"env": OUTSIDE, "capture_output": True, "text": True} | more
    )
    assert done.returncode == 0, f"{argv}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture(scope="session")
def sh():
    return run


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Our wheel and all that it takes to build and install it, so that nothing later needs the network."""
    folder = tmp_path_factory.mktemp("wheels")
    pip = (sys.executable, "-m", "pip")
    run(
        *pip,
        "download",
        "-d",
        folder,
        "-c",
        "requirements-dev.txt",
        "-r",
        "requirements.txt",
        "hatchling",
        "pip",
        "pipx",
        "watchdog",
        cwd=REPOSITORY,
    )
    run(*pip, "wheel", "-w", folder, "--no-deps", "--no-build-isolation", REPOSITORY)
    return folder


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    """A Debian 12 root with systemd and Python. $DEBIAN_ROOT names one to reuse; it is never changed."""
    if os.geteuid() != 0:
        unavailable("booting systemd and building an image need root")
    root = Path(os.environ.get("DEBIAN_ROOT") or tmp_path_factory.mktemp("debian"))
    if not (root / "usr/bin/python3").exists():
        targets = run("apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)").splitlines()
        mirror = next(line.split()[1] for line in targets if line.split()[0] == "bookworm")
        packages = (
            "systemd,dbus,libnss-systemd,libpam-systemd,python3,python3-venv,ca-certificates,openssh-client"
        )
        run(
            program("debootstrap", "apt-get install debootstrap"),
            "--variant=minbase",
            f"--include={packages}",
            "bookworm",
            root,
            mirror,
        )
    return root
