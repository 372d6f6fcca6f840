import pytest

from fanq.storage.embedded import journal
from tests.storage.embedded.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(tmp_path / "data")
    await rig.open()
    yield rig
    await rig.close()


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(journal, "CHECKPOINT_BYTES", 200_000)
