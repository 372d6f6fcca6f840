"""The HTTP client that webhooks, functions and pipes share."""

from fanq.broker.auth import is_open
from fanq.broker.node import Node
from fanq.broker.outbound import AddressRules, Outbound


def install(node: Node) -> None:
    settings = node.settings
    outbound = Outbound(AddressRules(settings.allow_outbound, allow_private=is_open(settings)))
    node.provide(outbound)
    node.jobs.cleanup.push_async_callback(outbound.close)
