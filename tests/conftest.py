import os
from pathlib import Path

import pytest
import structlog
from hypothesis import settings

from tests.support.daemon import Daemons
from tests.support.guard import sitecustomize
from tests.support.pins import MemoryPins
from tests.support.standins.ssh import Network
from tests.support.standins.world import World
from watchdog.transport.pool import Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Nothing of the person who runs the tests may leak in: no proxy, credential, agent or setting.
_PREFIXES = (
    "AWS_",
    "BOTO_",
    "LAMBDA_",
    "VAST_",
    "GOOGLE_",
    "CLOUDSDK_",
    "GCE_",
    "EPM_",
    "GPU_WATCHDOG",
    "RUNPOD_",
    "TELEGRAM_",
    "SSH_",
    "SLURM_",
)
_NAMES = (
    "STATE_DIRECTORY",
    "CREDENTIALS_DIRECTORY",
    "NOTIFY_SOCKET",
    "JOURNAL_STREAM",
    "KUBECONFIG",
    "KUBERNETES_SERVICE_HOST",
    "CONDOR_CONFIG",
)
for name in list(os.environ):
    if name.startswith(_PREFIXES) or name in _NAMES:
        del os.environ[name]
os.environ["NO_GCE_CHECK"] = os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["BOTO_CONFIG"] = os.devnull


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent))
    monkeypatch.setattr("watchdog.config.file.PLACES", ("~/.config/gpu-watchdog/config.toml",))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    structlog.reset_defaults()


@pytest.fixture
def world(tmp_path):
    with World(tmp_path) as world:
        yield world
    assert world.violations == []


@pytest.fixture
def daemons(world):
    with Daemons(world) as daemons:
        yield daemons


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path / "machines") as network:
        yield network


@pytest.fixture
def pins():
    return MemoryPins()


@pytest.fixture
async def pool(pins):
    pool = Pool(pins, first_wait=0)
    yield pool
    pool.close()


@pytest.fixture
def samples():
    """A folder of published captures, which is not part of the project."""
    folder = Path(os.environ.get("CAPTURES") or Path(__file__).parents[2] / "shared" / "samples")
    if not folder.is_dir():
        pytest.skip("no folder of published captures; set CAPTURES to one")
    return folder
