"""Writes a shape as the XML of a Query reply. Tags and indentation are put together once."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeAlias

from msgspec import Struct, inspect

from fanq.broker.wire.shapes import Form, members_of
from fanq.core.api.text import FORBIDDEN_CHARACTER, forbidden_character

_Writer: TypeAlias = Callable[[Any, list[str]], None]
"""Adds pieces in threes: markup, a text that is not yet escaped, and markup."""

_ENTITIES = ("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#xD;")
_SHORT_REPLY = 64 * 1024
_SHORT_TEXT = 128
"""Below this, `isprintable` is the quicker check."""


def escape(text: str) -> str:
    """A parser would turn a bare CR into LF. What XML cannot hold at all becomes U+FFFD."""
    if not _is_legal(text):
        text = FORBIDDEN_CHARACTER.sub("\ufffd", text)
    for character, entity in _ENTITIES:
        if character in text:  # far faster than `replace` at finding nothing
            text = text.replace(character, entity)
    return text


def _is_plain(text: str) -> bool:
    if "&" in text or "<" in text or ">" in text or "\r" in text:
        return False
    return (len(text) < _SHORT_TEXT and text.isprintable()) or _is_legal(text)


def _is_legal(text: str) -> bool:
    try:
        return not forbidden_character(text, text.encode())
    except UnicodeEncodeError:
        return False


class Margin(Struct, frozen=True):
    """The white space around an element. SQS has none; the other services indent."""

    before: str = ""
    after: str = ""

    def deeper(self) -> "Margin":
        return Margin(self.before + "  ", self.after) if self.after else self

    def leaf(self, name: str, text: str) -> str:
        return text.join(self.leaf_tags(name))

    def leaf_tags(self, name: str) -> tuple[str, str]:
        return f"{self.before}<{name}>", f"</{name}>{self.after}"

    def tags(self, name: str, attributes: str = "") -> tuple[str, str]:
        before, after = self.before, self.after
        return f"{before}<{name}{attributes}>{after}", f"{before}</{name}>{after}"


def element_writer(name: str, form: Form, margin: Margin) -> Callable[[Any], str]:
    add = _writer(name, form, margin)

    def write(value: Any) -> str:
        pieces: list[str] = []
        add(value, pieces)
        # Most replies have nothing to escape, which one look at all their texts shows.
        texts = pieces[1::3]
        if sum(map(len, texts)) > _SHORT_REPLY or not _is_plain("".join(texts)):
            pieces[1::3] = map(escape, texts)
        return "".join(pieces)

    return write


def _writer(name: str, form: Form, margin: Margin) -> _Writer:
    flattened = "flattened" in form.marks
    inner = margin if flattened else margin.deeper()
    match form.type:
        case inspect.StructType(cls=shape):
            return _enclosed(name, margin, _members_writer(shape, inner))
        case inspect.ListType(item_type=item):
            items = _items_writer(name if flattened else "member", Form.of(item), inner)
        case inspect.DictType(value_type=item):
            items = _entries_writer(name if flattened else "entry", form, Form.of(item), inner)
        case _:
            start, end = margin.leaf_tags(name)
            as_text = scalar_writer(form)
            return lambda value, pieces: pieces.extend((start, as_text(value), end))
    return items if flattened else _enclosed(name, margin, items)


def _enclosed(name: str, margin: Margin, write_content: _Writer) -> _Writer:
    start, end = margin.tags(name)
    empty = f"{margin.before}<{name}/>{margin.after}", "", ""

    def write(value: Any, pieces: list[str]) -> None:
        first = len(pieces)
        write_content(value, pieces)
        if len(pieces) == first:
            pieces += empty
        else:
            pieces[first] = start + pieces[first]
            pieces[-1] += end

    return write


def _members_writer(shape: type, margin: Margin) -> _Writer:
    members = [
        (
            member.attribute,
            member.default,
            *margin.leaf_tags(member.query_name),
            _writer(member.query_name, member.form, margin),
        )
        for member in members_of(shape)
    ]

    def write(struct: Any, pieces: list[str]) -> None:
        for attribute, default, start, end, write_member in members:
            value = getattr(struct, attribute)
            if value is not None and value != default:
                if type(value) is str:  # most are, and a call would cost more than the writing
                    pieces += start, value, end
                else:
                    write_member(value, pieces)

    return write


def _items_writer(name: str, item_form: Form, margin: Margin) -> _Writer:
    write_item = _writer(name, item_form, margin)

    def write(items: list[Any], pieces: list[str]) -> None:
        for item in items:
            write_item(item, pieces)

    return write


def _entries_writer(name: str, form: Form, value_form: Form, margin: Margin) -> _Writer:
    key_name, value_name = form.entry_names
    start, end = margin.tags(name)
    before_key, after_key = margin.deeper().leaf_tags(key_name)
    write_value = _writer(value_name, value_form, margin.deeper())

    def write(entries: dict[str, Any], pieces: list[str]) -> None:
        for key, value in entries.items():
            pieces += start + before_key, key, after_key
            write_value(value, pieces)
            pieces[-1] += end

    return write


def scalar_writer(form: Form) -> Callable[[Any], str]:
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
