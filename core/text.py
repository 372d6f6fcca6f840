"""The characters that a message may hold, which are those of XML 1.0."""

import re

_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SUSPECT_BYTES = bytes({*range(0x20), 0xEF} - set(b"\t\n\r"))
"""0xEF begins U+FFFE and U+FFFF."""
_MASK_SUSPECTS = bytes.maketrans(_SUSPECT_BYTES, b"?" * len(_SUSPECT_BYTES))


def forbidden_character(text: str, encoded: bytes) -> str | None:
    """The first character of `text` that AWS refuses. `encoded` is its UTF-8."""
    if encoded.translate(_MASK_SUSPECTS) == encoded:  # far faster than searching the text
        return None
    found = _FORBIDDEN.search(text)
    return found[0] if found else None
