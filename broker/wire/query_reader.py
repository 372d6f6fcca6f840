"""Reads a shape from Query parameters, such as `Tags.member.1.Key`.

A client sends the same names again and again. So a reading keeps the steps by which it built the
shape from the values, and a later request with those names only runs the steps.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import itemgetter
from typing import Any, TypeAlias

from msgspec import inspect

from fanq.broker.wire.documents import read_base64, type_name
from fanq.broker.wire.limits import KIB
from fanq.broker.wire.nesting import Tree, nest
from fanq.broker.wire.shapes import Form, Misfit, Missing, WrongType, members_of
from fanq.core.runtime.tables import remember

_Step: TypeAlias = Callable[[list[Any]], Any]
"""Makes a part of the shape from earlier ones."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_USUAL_NUMBERS = [str(number) for number in range(1, 11)]
_REMEMBERED_READINGS = 64
_MOST_REMEMBERED_PARTS = 400
_MOST_REMEMBERED_CHARACTERS = 16 * KIB
_known_steps: dict[tuple[object, ...], list[_Step]] = {}


class _Reading:
    def __init__(self, parameters: dict[str, str]) -> None:
        self.parts: list[Any] = ["", *parameters.values()]
        """The values, at their places in the `Tree`, and then what each step has made."""
        self.steps: list[_Step] = []

    def add(self, step: _Step) -> int:
        """Run a step, and return the place of what it made."""
        self.parts.append(step(self.parts))
        self.steps.append(step)
        return len(self.parts) - 1


_Reader: TypeAlias = Callable[[_Reading, Tree], int]
"""Returns the place of what it has read."""


def read_shape(shape: type, parameters: dict[str, str]) -> Any:
    """Raises `Misfit`."""
    parts = ["", *parameters.values()]
    # An empty value may stand for an empty list, so the steps depend on which values are empty.
    key = shape, all(parameters.values()) or tuple(map(bool, parts)), *parameters
    if steps := _known_steps.get(key):
        try:
            for step in steps:
                parts.append(step(parts))
            return parts[-1]
        except Misfit:
            pass  # a new reading finds the path to the value that does not fit
    reading = _Reading(parameters)
    _shape_reader(shape)(reading, nest(parameters))
    characters = sum(map(len, parameters))
    if len(reading.parts) <= _MOST_REMEMBERED_PARTS and characters <= _MOST_REMEMBERED_CHARACTERS:
        remember(_known_steps, key, reading.steps, _REMEMBERED_READINGS)
    return reading.parts[-1]


@cache
def _shape_reader(shape: type) -> _Reader:
    members = [
        (member.query_name, member.attribute, _reader(member.form), member.required, member.name)
        for member in members_of(shape)
    ]

    def read(reading: _Reading, tree: Tree) -> int:
        if isinstance(tree, int):
            if tree:
                raise WrongType(reading.parts[tree], "Structure")
            tree = {}
        found = {}
        for query_name, attribute, read_member, required, name in members:
            if query_name in tree:
                try:
                    found[attribute] = read_member(reading, tree[query_name])
                except Misfit as misfit:
                    misfit.within(name)
                    raise
            elif required:
                raise Missing(name)
        attributes, values = tuple(found), _parts_at(list(found.values()))
        return reading.add(lambda parts: shape(**dict(zip(attributes, values(parts)))))  # noqa: B905

    return read


def _reader(form: Form) -> _Reader:
    match form.type:
        case inspect.StructType(cls=shape):
            return _shape_reader(shape)
        case inspect.ListType(item_type=item):
            return _list_reader(form, _reader(Form.of(item)))
        case inspect.DictType(value_type=item):
            return _map_reader(form, _reader(Form.of(item)))
        case inspect.StrType():
            return _read_string

    def read(reading: _Reading, tree: Tree) -> int:
        place = _read_string(reading, tree)
        return reading.add(lambda parts: read_scalar(form, parts[place]))

    return read


def _list_reader(form: Form, read_item: _Reader) -> _Reader:
    level = None if "flattened" in form.marks else "member"

    def read(reading: _Reading, tree: Tree) -> int:
        places = []
        for number, item in _numbered(tree, level):
            try:
                places.append(read_item(reading, item))
            except Misfit as misfit:
                misfit.within(number, "member")
                raise
        items = _parts_at(places)
        return reading.add(lambda parts: list(items(parts)))

    return read


def _map_reader(form: Form, read_value: _Reader) -> _Reader:
    level = None if "flattened" in form.marks else "entry"
    key_name, value_name = form.entry_names

    def read(reading: _Reading, tree: Tree) -> int:
        key_places, value_places = [], []
        for number, entry in _numbered(tree, level):
            if isinstance(entry, int) or not isinstance(key := entry.get(key_name), int):
                raise Missing(number, key_name)
            key_places.append(key)
            try:
                value_places.append(read_value(reading, entry.get(value_name, 0)))
            except Misfit as misfit:
                misfit.within(reading.parts[key], "member")
                raise
        keys, values = _parts_at(key_places), _parts_at(value_places)
        return reading.add(lambda parts: dict(zip(keys(parts), values(parts))))  # noqa: B905

    return read


def _parts_at(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _numbered(tree: Tree, level: str | None) -> Iterable[tuple[str, Tree]]:
    """The items in order. A number gives only the order, so a huge one costs nothing."""
    if isinstance(tree, dict) and level:
        tree = tree.get(level, tree)
    if isinstance(tree, int):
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


def _read_string(reading: _Reading, tree: Tree) -> int:
    if not isinstance(tree, int):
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
