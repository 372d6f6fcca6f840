from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanq.broker.wire import query_reader
from fanq.broker.wire.nesting import nest
from fanq.broker.wire.query_reader import read_shape
from fanq.broker.wire.shapes import Misfit, WrongType
from fanq.core.api.actions import Shape, flattened


class Part(Shape):
    name: str = ""
    size: int | None = None


class Order(Shape):
    note: str | None = None
    part: Part | None = None
    sizes: Annotated[list[int], flattened("Size")] = []
    parts: dict[str, Part] = {}


@pytest.fixture(autouse=True)
def nothing_is_remembered():
    query_reader._known_steps.clear()


@pytest.mark.parametrize(
    ("names", "tree"),
    [
        ([], {}),
        (["A.1.K", "B", "A.1.V", "A.2.K"], {"A": {"1": {"K": 1, "V": 3}, "2": {"K": 4}}, "B": 2}),
        (["A", "A.B"], {"A": {"B": 2}}),
        (["A.B", "A"], {"A": {"B": 1}}),
        (["", ".", "A."], {"": {"": 2}, "A": {"": 3}}),
    ],
)
def test_names_are_nested_at_their_dots(names, tree):
    assert nest(dict.fromkeys(names, "x")) == tree


def test_names_that_come_again_get_their_own_values():
    names = ["Size.2", "Size.1", "Parts.entry.1.key", "Parts.entry.1.value.Size", "Note"]
    first = read_shape(Order, dict(zip(names, ["1", "2", "a", "3", "x"], strict=True)))
    second = read_shape(Order, dict(zip(names, ["4", "5", "b", "6", "y"], strict=True)))

    assert first == Order(note="x", sizes=[2, 1], parts={"a": Part(size=3)})
    assert second == Order(note="y", sizes=[5, 4], parts={"b": Part(size=6)})
    assert len(query_reader._known_steps) == 1


def test_an_empty_value_is_an_empty_list_whatever_came_before():
    sizes = [read_shape(Order, {"Size": value}).sizes for value in ("1", "", "2", "")]
    assert sizes == [[1], [], [2], []]


def test_a_misfit_among_known_names_has_its_path():
    read_shape(Order, {"Parts.entry.1.key": "a", "Parts.entry.1.value.Size": "1"})
    with pytest.raises(WrongType) as caught:
        read_shape(Order, {"Parts.entry.1.key": "b", "Parts.entry.1.value.Size": "large"})
    assert (caught.value.path, caught.value.value) == ("Parts.b.member.Size", "large")


def outcome(parameters):
    try:
        return read_shape(Order, parameters)
    except Misfit as misfit:
        return type(misfit), misfit.path, vars(misfit)


NAMES = ["Note", "Note.1", "Part", "Part.Size", "Size", "Size.1", "Size.2", "Parts"] + [
    f"Parts.entry.{number}.{rest}" for number in "12" for rest in ("key", "value", "value.Size")
]
VALUES = st.sampled_from(["", "1", "2", "x"])


@given(st.dictionaries(st.sampled_from(NAMES), st.tuples(VALUES, VALUES), max_size=5))
def test_an_earlier_request_changes_nothing(values):
    earlier, later = ({name: pair[n] for name, pair in values.items()} for n in (0, 1))
    query_reader._known_steps.clear()
    alone = outcome(later)
    query_reader._known_steps.clear()
    outcome(earlier)
    assert outcome(later) == alone


def test_what_is_remembered_is_bounded():
    read_shape(Order, {"A" * 20_000: ""})
    read_shape(Order, {str(number): "" for number in range(500)})
    assert not query_reader._known_steps

    for number in range(1000):
        read_shape(Order, {f"A.{number}": ""})
    assert 0 < len(query_reader._known_steps) <= 64
