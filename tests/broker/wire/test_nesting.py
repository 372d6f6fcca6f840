import pytest

from fanq.broker.wire import nesting
from fanq.broker.wire.nesting import nest


@pytest.mark.parametrize(
    ("names", "tree"),
    [
        ([], {}),
        (["A"], {"A": "0"}),
        (
            ["A.1.K", "B", "A.1.V", "A.2.K"],
            {"A": {"1": {"K": "0", "V": "2"}, "2": {"K": "3"}}, "B": "1"},
        ),
        (["A", "A.B"], {"A": {"B": "1"}}),
        (["A.B", "A"], {"A": {"B": "0"}}),
        (["", ".", "A."], {"": {"": "1"}, "A": {"": "2"}}),
    ],
)
def test_names_that_come_again_get_their_own_values(names, tree):
    nest(dict.fromkeys(names, "earlier"))

    assert nest({name: str(place) for place, name in enumerate(names)}) == tree


def test_what_is_remembered_is_bounded():
    nesting._layouts.clear()
    nest({"A" * 20_000: ""})
    nest({str(number): "" for number in range(500)})
    assert not nesting._layouts

    for number in range(1000):
        nest({f"A.{number}": ""})
    assert len(nesting._layouts) <= 64
