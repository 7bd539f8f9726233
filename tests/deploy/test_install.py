import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize("order", [("wheel", "watchdog"), ("watchdog", "git")])
def test_it_installs_and_runs_beside_the_unrelated_watchdog(sh, wheels, tmp_path, order):
    sh(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv/bin"
    sources = {"wheel": next(wheels.glob("gpu_idle_watchdog-*.whl")), "git": f"git+file://{REPOSITORY}"}
    for each in order:
        sh(
            scripts / "pip",
            "install",
            "--no-index",
            "--find-links",
            wheels,
            sources.get(each, each),
            cwd=tmp_path,
        )
    shown = sh(scripts / "gpu-watchdog", "demo", cwd=tmp_path, env=None)
    assert shown.count("[gpu-idle-escalation]") == 3
    assert sh(
        scripts / "python",
        "-c",
        "from watchdog.observers import Observer; print(Observer().name)",
        cwd=tmp_path,
    )
