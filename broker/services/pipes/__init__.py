"""EventBridge Pipes: a queue as the source, a filter, an enrichment, a template and a target."""

from fanq.broker.node import Node
from fanq.broker.services.consumers.supervisor import supervise
from fanq.broker.services.pipes.actions import Pipes
from fanq.broker.services.pipes.api import PIPES
from fanq.broker.services.pipes.consumer import PipeConsumer
from fanq.broker.services.pipes.pipe import Pipe

__all__ = ["Pipe"]


def install(node: Node) -> None:
    node.provide(Pipes(node), PIPES)
    supervise(node, Pipe, PipeConsumer)
