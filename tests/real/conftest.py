import pytest

from tests.support.kubernetes import Kubernetes
from tests.support.moto import Moto
from tests.support.slurm import Slurm
from tests.support.sshd import Sshd


@pytest.fixture
def sshd(tmp_path):
    server = Sshd(tmp_path / "sshd")
    yield server
    server.stop()


@pytest.fixture
def slurm(request):
    cluster = Slurm(**getattr(request, "param", {}))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    server = Kubernetes(tmp_path_factory.mktemp("kubernetes"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def k8s(api_server):
    api_server.clear()
    api_server.add_node("gpu1", 4)
    api_server.add_node("cordoned", 8, unschedulable=True)
    return api_server


@pytest.fixture(scope="module")
def _moto_server():
    with Moto() as server:
        yield server


@pytest.fixture
def moto(_moto_server):
    _moto_server.reset()
    return _moto_server
