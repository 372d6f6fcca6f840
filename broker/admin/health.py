"""The health check."""

from typing import Literal

from aiohttp import web
from msgspec import Struct

from fanq.broker.admin import Routes, public, server_of
from fanq.core.errors import ApiError

routes = Routes()


class Health(Struct):
    status: Literal["ok"]


@routes.get("/_fanq/health")
@public
async def health(request: web.Request) -> Health:
    """200 once the configured resources exist; 503 while starting, stopping or unable to store."""
    if not server_of(request).is_healthy():
        raise ApiError("ServiceUnavailable", "The broker is not ready.", 503)
    return Health("ok")
