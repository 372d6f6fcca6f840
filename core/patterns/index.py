"""Finds the patterns that a message matches without trying each."""

from collections import Counter
from collections.abc import Iterable
from typing import Generic, TypeVar

from fanq.core.patterns.conditions import Condition
from fanq.core.patterns.document import Document, Leaf
from fanq.core.patterns.pattern import Alternative, Pattern

T = TypeVar("T")


class PatternIndex(Generic[T]):
    """Each alternative is filed under the values of one of its exact-match conditions.

    A message's own values then name the candidates, and only those are matched in full. A
    pattern with an alternative that has no such condition is always a candidate.
    """

    def __init__(self, entries: Iterable[tuple[Pattern, T]]) -> None:
        self._entries = list(entries)
        self._unfiled: set[int] = set()
        self._filed: dict[str, dict[str, dict[Leaf, list[int]]]] = {}
        """Positions in `_entries`, by the prefix of a path, its last name, and a value."""

        choices = [
            (position, _exact_conditions(alternative))
            for position, (pattern, _) in enumerate(self._entries)
            for alternative in pattern.alternatives
        ]
        uses = Counter((c.path, value) for _, exact in choices for c in exact for value in c.exact)
        for position, exact in choices:
            if exact:
                # The condition that fewest others share rules out the most.
                self._file(
                    position, min(exact, key=lambda c: max(uses[c.path, v] for v in c.exact))
                )
            else:
                self._unfiled.add(position)

    def __len__(self) -> int:
        return len(self._entries)

    def matching(self, document: Document | None) -> list[T]:
        """The items whose pattern matches, in the order given."""
        if document is None:
            return []
        candidates = self._unfiled.copy()
        for prefix, names in self._filed.items():
            for name in names.keys() & document.level(prefix).keys():
                positions = names[name]
                for value in document[prefix + name]:
                    if value in positions:
                        candidates.update(positions[value])
        found = []
        for position in sorted(candidates):
            pattern, item = self._entries[position]
            if pattern.matches(document):
                found.append(item)
        return found

    def _file(self, position: int, condition: Condition) -> None:
        parent, dot, name = condition.path.rpartition(".")
        positions = self._filed.setdefault(parent + dot, {}).setdefault(name, {})
        for value in condition.exact:
            positions.setdefault(value, []).append(position)


def _exact_conditions(alternative: Alternative) -> list[Condition]:
    return [c for c in alternative if not c.tests and not c.if_absent]
