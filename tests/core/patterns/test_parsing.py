import json

import pytest

from fanq.core.patterns import NestedPolicyError, PatternError, parse_filter_policy


def refusal(fields):
    """Why a policy for the body is refused, or None."""
    try:
        parse_filter_policy(fields if isinstance(fields, str) else json.dumps(fields), nested=True)
    except PatternError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("text", '"key" must be an object or an array'),
        ([], "Empty arrays are not allowed"),
        ({}, "Empty objects are not allowed"),
        ([["a"]], "Match value must be String, number, true, false, or null"),
        ([{"like": "a"}], "Unrecognized match type like"),
        ([{"prefix": "a", "suffix": "b"}], "Only one key allowed in match expression"),
        ([{"suffix": 1}], "suffix match pattern must be a string"),
        ([{"prefix": {"equals-ignore-case": "a"}}], "prefix match pattern must be a string"),
        ([{"cidr": ["a"]}], "prefix match pattern must be a string"),
        ([{"exists": 1}], "exists match pattern must be either true or false."),
        ([{"anything-but": {"cidr": "a"}}], "Unsupported anything-but pattern: cidr"),
        ([{"anything-but": {"prefix": 1}}], "prefix match pattern must be a string"),
        ([{"anything-but": []}], "Empty arrays are not allowed"),
        ([{"cidr": "10.0.0.0"}], "Malformed CIDR, one '/' required"),
        ([{"cidr": "10.0.0.0/x"}], "Malformed CIDR, mask bits must be an integer"),
        ([{"cidr": "10.0.0.0/33"}], "Malformed CIDR, mask bits must be at most 32"),
        ([{"cidr": "10.0.0/8"}], "Nonstandard IP address: 10.0.0"),
        ([{"numeric": []}], "Invalid member in numeric match: ]"),
        ([{"numeric": [1, "="]}], "Invalid member in numeric match: 1"),
        ([{"numeric": ["!=", 1]}], "Unrecognized numeric range operator: !="),
        ([{"numeric": ["="]}], "Value of equals must be numeric"),
        ([{"numeric": [">", "1"]}], "Value of > must be numeric"),
        ([{"numeric": [">", 1, "<"]}], "Value of < must be numeric"),
        ([{"numeric": ["<", 2, ">", 1]}], "Too many elements in numeric expression"),
        ([{"numeric": [">", 1, "<", 3, "<"]}], "Too many terms in numeric range expression"),
        ([{"numeric": [">", 1, ">", 2]}], "Bad numeric range operator: >"),
        ([{"numeric": [">", 1, 2]}], "Bad value in numeric range: 2"),
        ([{"numeric": [">", 2, "<", 2]}], "Bottom must be less than top"),
        ([{"wildcard": "a**"}], "Consecutive wildcard characters at pos 1"),
        ([{"wildcard": "a\\b"}], "Invalid escape character at pos 1"),
        ([{"wildcard": "*a*b*c*"}], "A pattern can not have more than 3 wildcards"),
    ],
)
def test_a_faulty_condition_is_refused_with_its_reason(condition, reason):
    assert refusal({"key": condition}) == reason


def keys(names, values=1):
    return {name: list(range(values)) for name in names}


TOO_COMPLEX = "Filter policy is too complex"
TOO_MANY_KEYS = "Filter policy can not have more than 5 keys"


@pytest.mark.parametrize(
    ("within", "beyond", "reason"),
    [
        (keys("abcde"), keys("abcdef"), TOO_MANY_KEYS),
        ({"x": keys("abcde")}, {"x": keys("abc"), "y": keys("abc")}, TOO_MANY_KEYS),
        ({"$or": [keys("abc"), keys("def")]}, keys(map(str, range(9000))), TOO_MANY_KEYS),
        (keys("a", 150), keys("a", 151), TOO_COMPLEX),
        (
            {"x": {"y": keys("a", 4), **keys("b", 6)}},
            {"x": {"y": keys("a", 4), **keys("b", 7)}},
            TOO_COMPLEX,
        ),
        ({"$or": [keys("a", 75)] * 2}, {"$or": [keys("a", 76)] * 2}, TOO_COMPLEX),
        ({"a": [{"wildcard": "a*"}] * 10}, {"a": [{"wildcard": "a*"}] * 11}, TOO_COMPLEX),
        ({"a": [{"wildcard": "*a*"}] * 4}, {"a": [{"wildcard": "*a*"}] * 5}, TOO_COMPLEX),
        ({"a." * 149: [1]}, {"a." * 150: [1]}, TOO_COMPLEX),
        (
            {"a": ["x" * 262_000]},
            {"a": ["é" * 50_000]},
            "Filter policy can not be larger than 256 KB",
        ),
    ],
    ids=range(10),
)
def test_limits_hold_at_their_edge(within, beyond, reason):
    assert refusal(within) is None
    assert refusal(beyond) == reason


def test_choices_that_would_multiply_without_end_are_refused():
    assert refusal({str(n): {"$or": [keys("a"), keys("b")]} for n in range(60)}) == TOO_COMPLEX


def test_only_a_json_object_is_a_policy():
    assert refusal("{") == refusal("[" * 100_000) == "failed to parse JSON."
    assert refusal("[]") == "Filter is not an object"


def test_an_empty_policy_is_none():
    assert parse_filter_policy("", nested=False) is None
    assert parse_filter_policy(" { } ", nested=False) is None


def test_the_attribute_scope_takes_or_but_no_nesting():
    assert parse_filter_policy('{"$or": [{"a.b": [1]}, {"c": [1]}]}', nested=False)
    with pytest.raises(NestedPolicyError, match="does not support nested filter policy"):
        parse_filter_policy('{"$or": [{"a": {"b": [1]}}, {"c": [1]}]}', nested=False)
