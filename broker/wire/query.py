"""AWS's Query protocol: a form comes in, and XML goes out, or JSON if the caller asks for it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from fanq.broker.wire.documents import write_document
from fanq.broker.wire.messages import Response
from fanq.broker.wire.operation import Operation, Refuse, Unroutable, fault_of
from fanq.broker.wire.query_reader import read_shape
from fanq.broker.wire.shapes import Form, Missing, WrongType, excerpt, form_of
from fanq.broker.wire.xml_writer import Margin, element_writer, escape
from fanq.core.api.actions import Action, Api
from fanq.core.api.errors import ApiError

_FAULT_NAMESPACE = "http://webservices.amazon.com/AWSFault/2005-15-09"


@cache
def operation(api: Api, action: Action, as_json: bool) -> Operation:
    def read(parameters: dict[str, str]) -> Any:
        try:
            return read_shape(action.request, parameters)
        except Missing as missing:
            raise api.missing_parameter(excerpt(missing.path)) from None
        except WrongType as wrong:
            raise wrong_type(api, wrong) from None

    write = _json_writer(api, action) if as_json else _xml_writer(api, action)
    return Operation(api, action, read, write, refuser(api, as_json), over_query=True)


def wrong_type(api: Api, wrong: WrongType) -> ApiError:
    return api.invalid_parameter(
        f"Value {excerpt(wrong.value)} for parameter {excerpt(wrong.path)} is invalid. "
        f"Reason: Not a valid {wrong.expected}."
    )


def refuser(api: Api, as_json: bool) -> Refuse:
    return _refuse_in_json if as_json else partial(_refuse_in_xml, api, api.xml_namespace)


def unknown_action(api: Api, name: str, as_json: bool) -> Unroutable:
    if api.classic:
        message = f"The action {excerpt(name)} is not valid for this endpoint."
        return Unroutable(ApiError("InvalidAction", message), refuser(api, as_json))
    message = f"Could not find operation {excerpt(name)} for version {api.version}"
    refuse = _refuse_in_json if as_json else partial(_refuse_in_xml, api, _FAULT_NAMESPACE)
    return Unroutable(ApiError("InvalidAction", message), refuse)


def _style(api: Api) -> tuple[str, Margin]:
    """The XML declaration and the outermost margin."""
    return ('<?xml version="1.0"?>', Margin()) if api.classic else ("", Margin(after="\n"))


def _xml_writer(api: Api, action: Action) -> Callable[[Any, str], Response]:
    declaration, margin = _style(api)
    inner = margin.deeper()
    start, end = margin.tags(f"{action.name}Response", f' xmlns="{api.xml_namespace}"')
    start = declaration + start
    metadata = inner.deeper().leaf("RequestId", "\0").join(inner.tags("ResponseMetadata"))
    before_id, after_id = (metadata + end).split("\0")
    write_result = action.result and element_writer(
        f"{action.name}Result", form_of(action.result), inner
    )

    def write(result: Any, request_id: str) -> Response:
        content = write_result(result) if write_result else ""
        body = f"{start}{content}{before_id}{request_id}{after_id}"
        return Response(200, "text/xml", body.encode(), request_id)

    return write


def _refuse_in_xml(api: Api, namespace: str, error: ApiError, request_id: str) -> Response:
    declaration, margin = _style(api)
    inner = margin.deeper()
    fields = "".join(
        inner.deeper().leaf(name, escape(text)) for name, text in _error_fields(error).items()
    )
    if api.classic:
        fields += "<Detail/>"
    content = fields.join(inner.tags("Error")) + inner.leaf("RequestId", request_id)
    body = declaration + content.join(margin.tags("ErrorResponse", f' xmlns="{namespace}"'))
    return Response(error.status, "text/xml", body.encode(), request_id)


def _json_writer(api: Api, action: Action) -> Callable[[Any, str], Response]:
    def write(result: Any, request_id: str) -> Response:
        reply = {}
        if action.result:
            document = write_document(form_of(action.result), result, _list_flattened_maps)
            if api.classic and "Messages" in document:
                document["messages"] = document.pop("Messages")
            reply[f"{action.name}Result"] = document
        reply["ResponseMetadata"] = {"RequestId": request_id}
        body = msgspec.json.encode({f"{action.name}Response": reply})
        return Response(200, "application/json", body, request_id)

    return write


def _list_flattened_maps(form: Form, document: Any) -> Any:
    if "flattened" in form.marks and isinstance(document, dict):
        return [dict(zip(form.entry_names, entry, strict=True)) for entry in document.items()]
    return document


def _refuse_in_json(error: ApiError, request_id: str) -> Response:
    fields = dict(sorted(_error_fields(error).items()))
    body = msgspec.json.encode({"Error": fields, "RequestId": request_id})
    return Response(error.status, "application/json", body, request_id)


def _error_fields(error: ApiError) -> dict[str, str]:
    message = error.query_message.encode(errors="replace").decode()
    return {"Type": fault_of(error), "Code": error.code, "Message": message}
