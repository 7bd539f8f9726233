import pytest

from tests.support.rig import open_rig


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    async with open_rig(tmp_path, monkeypatch) as rig:
        yield rig
