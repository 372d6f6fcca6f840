"""Metrics and alarms, behind the part of CloudWatch's API that reads and watches them."""

from fanq.broker.node import Node
from fanq.broker.services.cloudwatch.alarms.evaluator import Evaluator
from fanq.broker.services.cloudwatch.api import CLOUDWATCH
from fanq.broker.services.cloudwatch.dead_letters import DeadLetterCounts
from fanq.broker.services.cloudwatch.recorder import Recorder
from fanq.broker.services.cloudwatch.service import CloudWatch
from fanq.core.discovery import import_children

import_children(f"{__name__}.actions")


def install(node: Node) -> None:
    recorder = Recorder(node)
    cloudwatch = CloudWatch(node, recorder)
    node.provide(recorder)
    node.provide(cloudwatch, CLOUDWATCH)
    node.provide(Evaluator(cloudwatch))
    node.provide(DeadLetterCounts(node))
