"""Writes a shape as the XML of a Query reply. Tags and indentation are put together once."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

from msgspec import inspect

from fanq.broker.wire.shapes import Form, members_of
from fanq.core.text import FORBIDDEN_CHARACTER

Writer: TypeAlias = Callable[[Any], str]


def escape(text: str) -> str:
    """A parser would turn a bare CR into LF. What XML cannot hold at all becomes U+FFFD."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if text.isprintable():
        return text
    return FORBIDDEN_CHARACTER.sub("\ufffd", text).replace("\r", "&#xD;")


@dataclass(frozen=True, slots=True)
class Margin:
    """The white space around an element. SQS has none; the other services indent."""

    before: str = ""
    after: str = ""

    def deeper(self) -> "Margin":
        return Margin(self.before + "  ", self.after) if self.after else self

    def leaf(self, name: str, text: str) -> str:
        return f"{self.before}<{name}>{text}</{name}>{self.after}"

    def tags(self, name: str, attributes: str = "") -> tuple[str, str]:
        before, after = self.before, self.after
        return f"{before}<{name}{attributes}>{after}", f"{before}</{name}>{after}"


def element_writer(name: str, form: Form, margin: Margin) -> Writer:
    flattened = "flattened" in form.marks
    inner = margin if flattened else margin.deeper()
    match form.type:
        case inspect.StructType(cls=shape):
            return _enclosed(name, margin, _members_writer(shape, inner))
        case inspect.ListType(item_type=item):
            write = element_writer(name if flattened else "member", Form.of(item), inner)
            items: Writer = lambda values: "".join(map(write, values))  # noqa: E731
        case inspect.DictType(value_type=item):
            items = _entries_writer(name if flattened else "entry", form, Form.of(item), inner)
        case _:
            return _leaf_writer(name, form, margin)
    return items if flattened else _enclosed(name, margin, items)


def _enclosed(name: str, margin: Margin, write_content: Writer) -> Writer:
    start, end = margin.tags(name)
    empty = f"{margin.before}<{name}/>{margin.after}"

    def write(value: Any) -> str:
        content = write_content(value)
        return f"{start}{content}{end}" if content else empty

    return write


def _members_writer(shape: type, margin: Margin) -> Writer:
    members = [
        (member.attribute, member.default, element_writer(member.query_name, member.form, margin))
        for member in members_of(shape)
    ]

    def write(struct: Any) -> str:
        content = ""
        for attribute, default, write_member in members:
            value = getattr(struct, attribute)
            if value is not None and value != default:
                content += write_member(value)
        return content

    return write


def _entries_writer(name: str, form: Form, value_form: Form, margin: Margin) -> Writer:
    key_name, value_name = form.entry_names
    start, end = margin.tags(name)
    write_key = _leaf_writer(key_name, Form(inspect.StrType(), {}), margin.deeper())
    write_value = element_writer(value_name, value_form, margin.deeper())
    return lambda entries: "".join(
        [f"{start}{write_key(key)}{write_value(value)}{end}" for key, value in entries.items()]
    )


def _leaf_writer(name: str, form: Form, margin: Margin) -> Writer:
    start, end = f"{margin.before}<{name}>", f"</{name}>{margin.after}"
    as_text = scalar_writer(form)
    return lambda value: f"{start}{escape(as_text(value))}{end}"


def scalar_writer(form: Form) -> Writer:
    match form.type:
        case inspect.BoolType():
            return lambda value: "true" if value else "false"
        case inspect.BytesType():
            return lambda value: base64.b64encode(value).decode()
        case inspect.FloatType() if "timestamp" in form.marks:
            return _iso_time
    return str


def _iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")
