"""The characters that a message may hold, which are those of XML 1.0."""

import re

_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ALLOWED_BYTES = bytes({*range(0x20, 0x100), 0x9, 0xA, 0xD} - {0xEF})


def forbidden_character(text: str, encoded: bytes) -> str | None:
    """The first character of `text` that AWS refuses. `encoded` is its UTF-8."""
    # Bytes are sifted far faster than text is searched. 0xEF begins U+FFFE and U+FFFF.
    if not encoded.translate(None, _ALLOWED_BYTES):
        return None
    found = _FORBIDDEN.search(text)
    return found[0] if found else None
