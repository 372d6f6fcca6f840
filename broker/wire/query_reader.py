"""Reads a shape from Query parameters, such as `Tags.member.1.Key`."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeAlias

from msgspec import inspect

from fanq.broker.wire.documents import read_base64, type_name
from fanq.broker.wire.nesting import Tree
from fanq.broker.wire.shapes import Form, Misfit, Missing, WrongType, members_of

Reader: TypeAlias = Callable[[Tree], Any]

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_USUAL_NUMBERS = [str(number) for number in range(1, 11)]


@cache
def shape_reader(shape: type) -> Reader:
    members = [
        (member.query_name, member.attribute, _reader(member.form), member.required, member.name)
        for member in members_of(shape)
    ]

    def read(tree: Tree) -> Any:
        if type(tree) is not dict:
            tree = _no_parts(tree, "Structure")
        found = {}
        for query_name, attribute, read_member, required, name in members:
            if query_name in tree:
                try:
                    found[attribute] = read_member(tree[query_name])
                except Misfit as misfit:
                    misfit.within(name)
                    raise
            elif required:
                raise Missing(name)
        return shape(**found)

    return read


def _reader(form: Form) -> Reader:
    match form.type:
        case inspect.StructType(cls=shape):
            return shape_reader(shape)
        case inspect.ListType(item_type=item):
            return _list_reader(form, _reader(Form.of(item)))
        case inspect.DictType(value_type=item):
            return _map_reader(form, _reader(Form.of(item)))
        case inspect.StrType():
            return _read_string
    return lambda tree: read_scalar(form, _read_string(tree))


def _list_reader(form: Form, read_item: Reader) -> Reader:
    level = None if "flattened" in form.marks else "member"

    def read(tree: Tree) -> list[Any]:
        items = []
        for number, item in _numbered(tree, level):
            try:
                items.append(read_item(item))
            except Misfit as misfit:
                misfit.within(number, "member")
                raise
        return items

    return read


def _map_reader(form: Form, read_value: Reader) -> Reader:
    level = None if "flattened" in form.marks else "entry"
    key_name, value_name = form.entry_names

    def read(tree: Tree) -> dict[str, Any]:
        entries = {}
        for number, entry in _numbered(tree, level):
            if type(entry) is not dict or type(key := entry.get(key_name)) is not str:
                raise Missing(number, key_name)
            try:
                entries[key] = read_value(entry.get(value_name, ""))
            except Misfit as misfit:
                misfit.within(key, "member")
                raise
        return entries

    return read


def _numbered(tree: Tree, level: str | None) -> Iterable[tuple[str, Tree]]:
    """The items in order. A number gives only the order, so a huge one costs nothing."""
    if type(tree) is dict and level:
        tree = tree.get(level, tree)
    if type(tree) is not dict:
        # Requests made by hand leave the number off a lone item. SDKs write an empty list so.
        return [("1", tree)] if tree else []
    if list(tree) == _USUAL_NUMBERS[: len(tree)]:
        return tree.items()
    for number in tree:
        if not (number.isdecimal() and len(number) < 10):
            if len(number) < 100 and number.isalpha():
                return [("1", tree)]
            raise WrongType(number, "list index")
    return sorted(tree.items(), key=lambda item: int(item[0]))


def _no_parts(tree: Tree, expected: str) -> dict[str, Tree]:
    if tree:
        raise WrongType(tree, expected)
    return {}


def _read_string(tree: Tree) -> str:
    if type(tree) is not str:
        raise WrongType(f"with parts ({next(iter(tree))})", "String")
    return tree


def read_scalar(form: Form, text: str) -> Any:
    """A scalar from its text in a form, a path or a header."""
    try:
        match form.type:
            case inspect.StrType() | inspect.AnyType():
                return text
            case inspect.LiteralType(values=allowed) if text in allowed:
                return text
            case inspect.IntType() if _INTEGER.fullmatch(text):
                return int(text)
            case inspect.BoolType() if text.lower() in ("true", "false"):
                return text.lower() == "true"
            case inspect.BytesType():
                return read_base64(text)
            case inspect.FloatType() if "timestamp" in form.marks and "-" in text:
                moment = datetime.fromisoformat(text)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            case inspect.FloatType() if math.isfinite(number := float(text)):
                return number
    except ValueError:
        pass
    raise WrongType(text, type_name(form))
