"""Enough of S3 to hold payloads that are too large for a message.

`buckets`, `objects` and `blobs` keep the data. `rest`, `actions/` and the others speak HTTP, and
are loaded with aiohttp.
"""

from fanq.broker.node import Node
from fanq.broker.services.s3.objects import Objects


def install(node: Node) -> None:
    node.provide(Objects(node))
