"""A compiled pattern: whether a message matches it, and why not."""

from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from fanq.core.patterns.conditions import Condition, as_json
from fanq.core.patterns.document import Document

Alternative: TypeAlias = tuple[Condition, ...]

_SHOWN = 5
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    """Matches if every condition of one alternative holds. Each `$or` is multiplied out."""

    alternatives: list[Alternative]

    def matches(self, document: Document | None) -> bool:
        if document is None:
            return False
        for conditions in self.alternatives:
            for condition in conditions:
                if not condition.holds(document[condition.path]):
                    break
            else:
                return True
        return False

    def explain(self, document: Document | None) -> str | None:
        """The first condition that fails in each alternative, or None if the message matches."""
        if document is None:
            return "the message has nothing to match: no attributes, or no JSON object as its body"
        failed: dict[Condition, None] = {}
        for conditions in self.alternatives:
            unmet = next((c for c in conditions if not c.holds(document[c.path])), None)
            if unmet is None:
                return None
            failed[unmet] = None
        return "; and ".join(_describe(unmet, document) for unmet in islice(failed, _SHOWN))


def _describe(condition: Condition, document: Document) -> str:
    values = sorted(map(as_json, document[condition.path]))
    found = _shorten(", ".join(values)) if values else "missing"
    wanted = _shorten(as_json(condition.written))
    return f"{_shorten(as_json(condition.path))} is {found}, which does not match {wanted}"


def _shorten(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
