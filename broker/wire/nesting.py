"""Nests Query parameters at the dots in their names, such as `Tags.member.1.Key`.

A client sends the same names again and again. So the tree is worked out once for the names, as a
layout, and each request only fills in its values.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeAlias

from fanq.broker.wire.forms import malformed_form
from fanq.broker.wire.limits import KIB, MAX_NESTING, MAX_VALUES
from fanq.core.runtime.tables import remember

Tree: TypeAlias = "str | dict[str, Tree]"
_Places: TypeAlias = dict[str, "int | _Places"]
"""A tree with each value's place in the request in its stead."""
_Layout: TypeAlias = list[tuple[tuple[str, ...], Callable[[list[Tree]], Any]]]
"""For each branch, inner ones first: its keys, and what picks its children from earlier nodes."""

_REMEMBERED_LAYOUTS = 64
_MOST_REMEMBERED_NODES = 400
_MOST_REMEMBERED_CHARACTERS = 16 * KIB
_layouts: dict[tuple[str, ...], _Layout] = {}


def nest(parameters: dict[str, str]) -> Tree:
    names = tuple(parameters)
    nodes: list[Tree] = list(parameters.values())
    for keys, children in _layouts.get(names) or _new_layout(names):
        nodes.append(dict(zip(keys, children(nodes))))  # noqa: B905
    return nodes[-1]


def _new_layout(names: tuple[str, ...]) -> _Layout:
    layout: _Layout = []

    def add(branch: _Places) -> int:
        places = [each if isinstance(each, int) else add(each) for each in branch.values()]
        # With one more, since an itemgetter of a single place returns no tuple.
        layout.append((tuple(branch), itemgetter(*places, 0) if places else tuple))
        return len(names) + len(layout) - 1

    add(_places(names))
    nodes, characters = len(names) + len(layout), sum(map(len, names))
    if nodes <= _MOST_REMEMBERED_NODES and characters <= _MOST_REMEMBERED_CHARACTERS:
        remember(_layouts, names, layout, _REMEMBERED_LAYOUTS)
    return layout


def _places(names: tuple[str, ...]) -> _Places:
    """Where a name has both a value and parts, the parts count."""
    root: _Places = {}
    branches = 0
    for place, name in enumerate(names):
        *steps, last = name.split(".", MAX_NESTING)
        if steps and (len(steps) >= MAX_NESTING or branches > MAX_VALUES):
            raise malformed_form("The names of the parameters have too many parts.")
        branch = root
        for step in steps:
            child = branch.get(step)
            if not isinstance(child, dict):
                child = branch[step] = {}
                branches += 1
            branch = child
        branch.setdefault(last, place)
    return root
