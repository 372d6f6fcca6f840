import pytest

from tests.support.query_client import query_client
from tests.support.sqs import QueueClient


def pytest_generate_tests(metafunc):
    """Every test speaks both protocols. Those on every store speak Query to SQLite."""
    marked = metafunc.definition.get_closest_marker("every_store")
    if "protocol" in metafunc.fixturenames and not marked:
        metafunc.parametrize("protocol", ["json", "query"])


@pytest.fixture
def protocol(store_kind):
    return "query" if store_kind == "sqlite" else "json"


@pytest.fixture
def sqs(broker, protocol):
    broker.clock.freeze()
    return query_client(broker.url) if protocol == "query" else broker.client("sqs")


@pytest.fixture
def make(sqs):
    return lambda name="jobs", **attributes: QueueClient(sqs, name, **attributes)


@pytest.fixture
def queue(make):
    return make()


@pytest.fixture
def fifo(make):
    return make("jobs.fifo")
