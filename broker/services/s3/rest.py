"""Finds a request's action. Whatever it asks for that the action would ignore is refused."""

from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

from aiohttp import web

from fanq.broker.http.messages import one_line
from fanq.broker.node import Node
from fanq.broker.services.s3 import (
    body,
    bucket_actions,
    documents,
    download,
    errors,
    listing,
    object_actions,
)
from fanq.broker.services.s3.buckets import Bucket
from fanq.broker.services.s3.exchange import Exchange
from fanq.broker.wire import limits
from fanq.core.call import Call
from fanq.core.errors import ApiError
from fanq.core.ids import new_uuid


class Action(NamedTuple):
    serve: Callable[[Exchange], Awaitable[web.StreamResponse]]
    parameters: Collection[str] = ()
    headers: Collection[str] = ()
    """Those that it heeds, of the ones that begin with `x-amz-` or `if-`."""


_READING = {
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "x-amz-checksum-mode",
    "x-amz-te",  # an offer to take an MD5 after the body, which a server may decline
}
_ACTIONS = {
    "GET /": Action(bucket_actions.list_buckets),
    "PUT /bucket": Action(bucket_actions.create_bucket, (), body.HEADERS),
    "HEAD /bucket": Action(bucket_actions.head_bucket),
    "GET /bucket?location": Action(bucket_actions.get_bucket_location, {"location"}),
    "DELETE /bucket": Action(bucket_actions.delete_bucket),
    "GET /bucket": Action(listing.list_objects, listing.PARAMETERS),
    "POST /bucket?delete": Action(object_actions.delete_objects, {"delete"}, body.HEADERS),
    "PUT /bucket/key": Action(
        object_actions.put_object, (), {*body.HEADERS, object_actions.METADATA}
    ),
    "GET /bucket/key": Action(download.get_object, (), _READING),
    "HEAD /bucket/key": Action(download.get_object, (), _READING),
    "DELETE /bucket/key": Action(object_actions.delete_object),
}
_OF_ANY_REQUEST = {
    f"x-amz-{name}"
    for name in (
        *("algorithm", "content-sha256", "credential", "date", "expires", "security-token"),
        *("signature", "signedheaders", "api-version", "user-agent"),
    )
}
_ALWAYS_SO = {
    ("x-amz-acl", "private"),
    ("x-amz-acl", "bucket-owner-full-control"),
    ("x-amz-server-side-encryption", "AES256"),
    ("x-amz-storage-class", "STANDARD"),
}
_SINGLE_PART = (
    "Use PutObject. For upload_file and `aws s3 cp`, raise multipart_threshold above the size."
)


async def serve(node: Node, call: Call, request: web.Request) -> web.StreamResponse:
    exchange = Exchange(node, call, request)
    with exchange.objects.request():
        response = await _action(exchange).serve(exchange)
    if not response.prepared:
        response.headers["x-amz-request-id"] = new_uuid()
    return response


def refuse(error: ApiError) -> web.Response:
    request_id = new_uuid()
    message = one_line(error.message[: limits.MAX_ERROR_CHARACTERS])
    fields = [("Code", error.code), ("Message", message), ("RequestId", request_id)]
    response = documents.reply("Error", fields, error.status)
    response.headers["x-amz-request-id"] = request_id
    return response


def _action(exchange: Exchange) -> Action:
    # Read in path style, such a request's key would be taken for a bucket.
    host = exchange.headers.get("host", "").partition(":")[0]
    if host.endswith(".localhost") and exchange.node.catalog.get(Bucket, host.rpartition(".")[0]):
        raise errors.not_implemented("A bucket's name in the host", "Set the client to path style.")
    asked = exchange.parameters.keys() - {"x-id"}
    if asked & {"uploads", "uploadId"}:
        raise errors.not_implemented("Multipart upload", _SINGLE_PART)
    route = f"{exchange.request.method} /"
    route += "bucket/key" if exchange.key else "bucket" if exchange.bucket_name else ""
    chosen = (_ACTIONS.get(f"{route}?{name}") for name in asked)
    action = next(filter(None, chosen), _ACTIONS.get(route))
    if unknown := sorted(asked.difference(action.parameters if action else ())):
        raise errors.not_implemented(f"{route}?{unknown[0]}")
    if action is None:
        raise errors.not_implemented(route)
    for name, value in exchange.headers.items():
        kind = object_actions.METADATA if name.startswith(object_actions.METADATA) else name
        if name.startswith(("x-amz-", "if-")) and not (
            kind in action.headers or name in _OF_ANY_REQUEST or (name, value) in _ALWAYS_SO
        ):
            raise errors.not_implemented(f"The header {name} on {route}")
    return action
