import errno

import pytest
from botocore.exceptions import ClientError

from fanq import Broker
from fanq.broker.runtime import container
from fanq.broker.settings import known_services

PORTS = [(name, port) for name, each in known_services().items() for port in each.implements]


@pytest.mark.parametrize(("package", "port"), PORTS, ids=[port.__name__ for _, port in PORTS])
def test_a_port_is_implemented_by_the_service_that_says_so(broker, package, port):
    """A service names the class in a string, which the type checker cannot follow."""

    async def implementation():
        return broker.node.service(port)

    assert type(broker.run(implementation())).__module__.startswith(package)


@pytest.mark.parametrize("failing", ["_import_actions", "_start_of"])
@pytest.mark.parametrize(
    ("service", "action", "listed"),
    [
        ("pipes", "list_pipes", "Pipes"),
        ("events", "list_rules", "Rules"),
        ("cloudformation", "list_stacks", "StackSummaries"),
        ("s3", "list_buckets", "Buckets"),
    ],
)
def test_a_service_that_cannot_be_imported_answers_500_and_starts_at_the_next_call(
    monkeypatch, failing, service, action, listed
):
    started, start_of = [], container._start_of

    def no_descriptor(package):
        raise OSError(errno.EMFILE, "Too many open files")

    with Broker() as broker:
        call = getattr(broker.client(service), action)
        with monkeypatch.context() as patch:
            patch.setattr(container, failing, no_descriptor)
            with pytest.raises(ClientError, match="InternalFailure") as caught:
                call()
        monkeypatch.setattr(container, "_start_of", lambda p: started.append(p) or start_of(p))

        assert call()[listed] == []

    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 500
    assert f"fanq.services.{service}" in started
