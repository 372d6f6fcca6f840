"""Message attributes: their shape, size and digest. Each service words its own refusals."""

import hashlib
from collections.abc import Mapping
from typing import TypeAlias

from fanq.core.api import Shape


class AttributeValue(Shape):
    data_type: str | None = None
    string_value: str | None = None
    binary_value: bytes | None = None

    @property
    def value_bytes(self) -> bytes:
        return self.binary_value or (self.string_value or "").encode()


Attributes: TypeAlias = dict[str, AttributeValue]


def attributes_size(attributes: Mapping[str, AttributeValue]) -> int:
    """The bytes that count towards a message's size limit."""
    return sum(
        len(name.encode()) + len((value.data_type or "").encode()) + len(value.value_bytes)
        for name, value in attributes.items()
    )


def attributes_md5(attributes: Mapping[str, AttributeValue]) -> str:
    """The digest that SDKs verify, as the SQS developer guide defines it."""
    parts: list[bytes] = []
    for name, value in sorted(attributes.items()):
        parts += (
            _with_length(name.encode()),
            _with_length((value.data_type or "").encode()),
            b"\2" if value.binary_value else b"\1",
            _with_length(value.value_bytes),
        )
    return hashlib.md5(b"".join(parts), usedforsecurity=False).hexdigest()


def _with_length(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data
