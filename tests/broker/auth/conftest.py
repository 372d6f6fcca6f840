import pytest

from tests.broker.auth.support import client_of, statement, users


@pytest.fixture
def ann(start_broker):
    """Clients of a user who may do all but what these statements deny."""

    def start(*denials, **settings):
        broker = start_broker(**users(ann=[statement("*"), *denials]), **settings)
        broker.client("sqs").create_queue(QueueName="jobs")

        def client(service, **options):
            return client_of(broker, "ann", service, **options)

        client.broker = broker
        return client

    return start
