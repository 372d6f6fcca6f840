"""Text that several services read or write alike: characters, digests, JSON and times."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec

FORBIDDEN_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""A message may hold only the characters of XML 1.0."""
_SUSPECT_BYTES = bytes({*range(0x20), 0xEF} - set(b"\t\n\r"))
"""0xEF begins U+FFFE and U+FFFF."""
_MASK_SUSPECTS = bytes.maketrans(_SUSPECT_BYTES, b"?" * len(_SUSPECT_BYTES))
_EPOCH = datetime.fromtimestamp(0, UTC)


def forbidden_character(text: str, encoded: bytes) -> str | None:
    """The first character of `text` that AWS refuses. `encoded` is its UTF-8."""
    if encoded.translate(_MASK_SUSPECTS) == encoded:  # far faster than searching the text
        return None
    found = FORBIDDEN_CHARACTER.search(text)
    return found[0] if found else None


def md5_hex(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def parse_json(text: str | bytes) -> Any:
    """The value of a JSON text, or None if it is malformed or nested beyond the parser's reach."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def iso_time(time: int) -> str:
    """Milliseconds since the epoch, as in 2030-01-31T12:00:00.000Z."""
    return f"{_iso_second(time // 1000)}.{time % 1000:03}Z"


@lru_cache(maxsize=1)  # each envelope has the time, and the calendar costs 1% of a publish
def _iso_second(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")


def shortened(text: str, characters: int = 200) -> str:
    return text if len(text) <= characters else f"{text[:characters]}..."
