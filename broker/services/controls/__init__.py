"""What tests steer: the clock and injected faults."""

from fanq.broker.node import Node
from fanq.broker.services.controls.clock import ClockControl


def install(node: Node) -> None:
    node.provide(ClockControl(node))
