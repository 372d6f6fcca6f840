import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fanq.core.patterns import (
    Document,
    Pattern,
    PatternError,
    PatternIndex,
    parse_event_pattern,
    parse_filter_policy,
)
from fanq.core.patterns.conditions import OPERATORS

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

names = st.sampled_from(["a", "b", "a.b"])
leaves = st.sampled_from(["x", "y", 1, 1.0, True, None])
operators = st.sampled_from([{"exists": False}, {"prefix": "x"}, {"anything-but": "y"}])
conditions = st.lists(leaves | leaves | operators, min_size=1, max_size=2)
flat = st.dictionaries(names, conditions, min_size=1, max_size=2)
patterns = (
    flat
    | st.fixed_dictionaries({"a": flat})
    | st.fixed_dictionaries({"$or": st.tuples(flat, flat)})
)


def json_values(keys, values):
    nest = lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=2)  # noqa: E731
    return st.recursive(values, nest, max_leaves=6)


messages = st.dictionaries(names, json_values(names, leaves))


@seeded
@given(st.lists(patterns, min_size=3, max_size=6), messages)
def test_the_index_and_the_explanation_agree_with_matching_one_by_one(written, message):
    compiled = [parse_event_pattern(json.dumps(fields)) for fields in written]
    expected = [n for n, pattern in enumerate(compiled) if pattern.matches(Document(message))]
    document = Document(message)
    assert PatternIndex((p, n) for n, p in enumerate(compiled)).matching(document) == expected
    assert [n for n, pattern in enumerate(compiled) if not pattern.explain(document)] == expected


odd = leaves | st.sampled_from(["", ">", "<", "=", "*", "\\", "::/0", "1/1", 10**40, -0.5])
words = st.sampled_from([*sorted(OPERATORS), "$or", "a", "", "."])
expressions = st.lists(st.dictionaries(words, json_values(words, odd), max_size=1), max_size=2)


@settings(seeded, max_examples=250)
@given(st.dictionaries(words, expressions | json_values(words, odd), max_size=2), messages)
def test_any_json_is_compiled_or_refused_with_a_reason(fields, message):
    for parse in (parse_event_pattern, lambda text: parse_filter_policy(text, nested=True)):
        try:
            pattern = parse(json.dumps(fields))
        except PatternError as error:
            assert str(error)
        else:
            document = Document(message)
            assert not pattern or pattern.matches(document) == (not pattern.explain(document))


@seeded
@given(st.lists(st.text("ab", min_size=1, max_size=2), max_size=4), st.text("ab", max_size=7))
def test_a_wildcard_agrees_with_a_regular_expression(pieces, text):
    for stars in ("*".join(pieces), "*".join(["", *pieces, ""])):
        pattern = parse_event_pattern(json.dumps({"a": [{"wildcard": stars}]}))
        expected = re.fullmatch(stars.replace("*", ".*"), text) is not None
        assert pattern.matches(Document({"a": text})) == expected


def test_the_index_tries_one_of_a_thousand_policies(monkeypatch):
    texts = [json.dumps({"kind": ["order"], "shop": [n]}) for n in range(1000)]
    index = PatternIndex((parse_filter_policy(text, nested=False), text) for text in texts)
    tried = []
    matches = Pattern.matches
    monkeypatch.setattr(Pattern, "matches", lambda *both: tried.append(1) or matches(*both))
    assert index.matching(Document({"kind": "order", "shop": 7})) == [texts[7]]
    assert len(tried) == 1
