"""EventBridge Pipes: a queue as the source, a filter, an enrichment, a template and a target."""

from fanq.broker.node import Node
from fanq.broker.services.consumers.supervisor import supervise
from fanq.broker.services.pipes.api import PIPES
from fanq.broker.services.pipes.consumer import PipeConsumer
from fanq.broker.services.pipes.pipe import Pipe
from fanq.broker.services.pipes.service import Pipes
from fanq.core.discovery import import_children

__all__ = ["Pipe"]

import_children(f"{__name__}.actions")


def install(node: Node) -> None:
    node.provide(Pipes(node), PIPES)
    supervise(node, Pipe, PipeConsumer)
