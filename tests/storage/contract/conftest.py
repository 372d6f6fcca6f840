"""The store contract: every test here runs against every store."""

import pytest

from tests.storage.support import Rig


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def rig(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    rig = await Rig(request.param, tmp_path, url).open()
    yield rig
    await rig.close()


@pytest.fixture(params=["orders", "orders.fifo"])
async def queue(request, rig):
    """A queue of each kind."""
    return await rig.queue(request.param)
