"""What tests use, from Python or over HTTP: the clock, faults, wiring and expectations."""

from fanq.broker.node import Node
from fanq.broker.services.controls.clock import ClockControl


def install(node: Node) -> None:
    node.provide(ClockControl(node))
    if node.settings.test_controls:
        from fanq.broker.services.controls.expectations import Waits
        from fanq.broker.services.controls.receivers import Receivers

        node.provide(Waits(node))
        node.provide(Receivers(node))
