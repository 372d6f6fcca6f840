import pytest

from tests.topics.support import Receiver, Wiring


@pytest.fixture
def wiring(broker):
    return Wiring(broker)


@pytest.fixture
def topic(wiring):
    return wiring.topic()


@pytest.fixture
def start_receiver():
    receivers = []

    def start():
        receivers.append(Receiver())
        return receivers[-1]

    yield start
    for receiver in receivers:
        receiver.close()


@pytest.fixture
def receiver(start_receiver):
    return start_receiver()
