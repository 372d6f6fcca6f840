"""Requests as AWS would bill them. The actions that carry messages count themselves."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from fanq.broker.node import Node
from fanq.broker.services.cloudwatch.metrics import CALL_COUNTERS
from fanq.broker.wire.operation import Operation
from fanq.core.call import Call
from fanq.queues.api import SQS
from fanq.topics.api import SNS
from fanq.topics.service import Sns


class Billing(Struct):
    requests: int
    empty_receives: int
    unbatched_calls: int
    """Calls that carried one message, where a batch carries ten for the same price."""
    empty_receive_share: float
    """Of `requests`, as is the next."""
    unbatched_share: float

    @classmethod
    def of(cls, counters: Mapping[str, int]) -> "Billing":
        empty, unbatched = counters.get("empty_receives", 0), counters["unbatched_calls"]
        requests = empty + sum(counters[name] for name in CALL_COUNTERS)
        return cls(requests, empty, unbatched, empty / (requests or 1), unbatched / (requests or 1))


def count_other_call(
    node: Node, operation: Operation, call: Call, request: Any, result: Any
) -> None:
    """Count a served call that names a queue or a topic and carries no messages."""
    if operation.api is SQS and operation.action.name != "CreateQueue":
        url = getattr(request, "queue_url", None) or getattr(result, "queue_url", None)
        if queue := node.sqs.directory.named_by(call, url):
            node.sqs.tallies[queue.key].other_calls += 1
    elif operation.api is SNS:
        sns = node.service(Sns)
        if (arn := getattr(request, "topic_arn", None)) in sns.directory.topics:
            sns.ledger.topics[str(arn)].other_calls += 1
