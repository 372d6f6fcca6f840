"""The OpenAPI description of the routes under /_fanq/, made from their handlers' signatures."""

import inspect
import re
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from types import NoneType
from typing import Any, get_type_hints

import msgspec
from aiohttp import web

from fanq.broker.admin import Routes, context, every_route, is_public

routes = Routes()

_PATH_PARAMETER = re.compile(r"\{(\w+)(?::(?:[^{}]|\{[^{}]*\})*)?\}")
_SIGNATURE = {
    "type": "apiKey",
    "in": "header",
    "name": "Authorization",
    "description": "AWS Signature Version 4, for any service. Needed once access keys exist.",
    "x-amazon-apigateway-authtype": "awsSigv4",
}


class Refusal(msgspec.Struct):
    code: str
    message: str


@routes.get("/_fanq/openapi.json")
async def openapi(request: web.Request) -> dict[str, Any]:
    """This description."""
    _, call = context(request)
    return describe() | {"servers": [{"url": call.base_url}]}


@cache
def describe() -> dict[str, Any]:
    described = every_route()
    hints = [hint for route in described for hint in _json_types(route).values()]
    references, components = msgspec.json.schema_components(
        [Refusal, *hints], ref_template="#/components/schemas/{name}"
    )
    refusal, remaining = references[0], iter(references[1:])
    paths: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for route in described:
        schemas = dict(zip(_json_types(route), remaining, strict=False))
        operation = _operation(route, schemas, components)
        operation["responses"]["default"] = {"description": "A refusal.", **_json(refusal)}
        paths[_PATH_PARAMETER.sub(r"{\1}", route.path)][route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "fanq", "version": version("fanq")},
        "paths": paths,
        "security": [{"signature": []}, {}],
        "components": {"schemas": components, "securitySchemes": {"signature": _SIGNATURE}},
    }


def _json_types(route: web.RouteDef) -> dict[str, Any]:
    """Those of the handler's `query`, `body` and `return` that have a schema."""
    hints = get_type_hints(route.handler)
    result = hints["return"]
    if result is NoneType or (inspect.isclass(result) and issubclass(result, web.StreamResponse)):
        del hints["return"]
    return {name: hints[name] for name in ("query", "body", "return") if name in hints}


def _operation(
    route: web.RouteDef, schemas: dict[str, Any], components: dict[str, Any]
) -> dict[str, Any]:
    handler = route.handler
    family = handler.__module__.rpartition(".")[2]
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _PATH_PARAMETER.findall(route.path)
    ]
    if "query" in schemas:
        query = components[schemas["query"]["$ref"].rpartition("/")[2]]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    if get_type_hints(handler)["return"] is NoneType:
        responses: dict[str, Any] = {"204": {"description": "Done."}}
    elif "return" in schemas:
        responses = {"200": {"description": "The result.", **_json(schemas["return"])}}
    else:
        responses = {"200": {"description": "As the summary says.", "content": {"*/*": {}}}}
    operation: dict[str, Any] = {
        "operationId": f"{family}_{handler.__name__}",
        "tags": [family],
        "summary": (inspect.getdoc(handler) or "").partition("\n")[0],
        "parameters": parameters,
        "responses": responses,
    }
    if "body" in schemas:
        operation["requestBody"] = {"required": True, **_json(schemas["body"])}
    if is_public(handler):
        operation["security"] = []
    return operation


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
