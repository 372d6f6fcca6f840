"""Nests Query parameters at the dots in their names, such as `Tags.member.1.Key`."""

from typing import TypeAlias

from fanq.broker.wire.forms import malformed_form
from fanq.broker.wire.limits import MAX_NESTING, MAX_VALUES

Tree: TypeAlias = "int | dict[str, Tree]"
"""A leaf is the place of a value in the request, counted from 1. An empty value's is 0."""


def nest(parameters: dict[str, str]) -> Tree:
    """Where a name has both a value and parts, the parts count."""
    root: dict[str, Tree] = {}
    branches = 0
    for place, (name, value) in enumerate(parameters.items(), 1):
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
        branch.setdefault(last, place if value else 0)
    return root
