"""Reads a URL-encoded form, several times as fast as `urllib.parse` and with limits."""

from binascii import a2b_qp

from fanq.broker.wire.limits import MAX_FORM_BYTES, MAX_VALUES, MIB
from fanq.core.api.errors import ApiError

# Percent-encoding is quoted-printable with another escape character, and that has a C decoder.
_AS_QUOTED_PRINTABLE = bytes.maketrans(b"%+&=", b"= \0\0")
_ALL_BUT_DELIMITERS = bytes(set(range(256)) - set(b"&=\r\n\0"))


def parse_form(form: bytes) -> dict[str, str]:
    """The parameters by name. Of a repeated one, the last counts."""
    return dict(form_pairs(form))


def form_pairs(form: bytes) -> "zip[tuple[str, str]]":
    if len(form) > MAX_FORM_BYTES:
        message = f"The request's form must not exceed {MAX_FORM_BYTES} bytes."
        raise ApiError("RequestEntityTooLarge", message, 413)
    delimiters = form.translate(None, _ALL_BUT_DELIMITERS)
    count = delimiters.count(b"&") + 1
    if count > MAX_VALUES:
        raise malformed_form(f"The request holds more than {MAX_VALUES} parameters.")
    parts = []
    if delimiters == b"=&" * (count - 1) + b"=":
        # What an SDK sends is decoded at one stroke, with NUL between the names and values.
        parts = _unescape(form).split("\0", 2 * count)
    if len(parts) != 2 * count:  # made by hand, or with a NUL of its own
        if len(delimiters) > MIB + 2 * MAX_VALUES:  # more than the largest message could hold
            raise malformed_form("The request holds too many characters that should be escaped.")
        pairs = (pair.partition(b"=")[::2] for pair in form.split(b"&") if pair)
        parts = [_unescape(_escape_delimiters(part)) for pair in pairs for part in pair]
    names_and_values = iter(parts)
    return zip(names_and_values, names_and_values)  # noqa: B905


def _escape_delimiters(part: bytes) -> bytes:
    return part.replace(b"=", b"%3D").replace(b"\r", b"%0D").replace(b"\n", b"%0A")


def _unescape(text: bytes) -> str:
    decoded = a2b_qp(text.translate(_AS_QUOTED_PRINTABLE))
    if len(decoded) != len(text) - 2 * text.count(b"%"):
        raise malformed_form("A % is not followed by two hexadecimal digits. Write it as %25.")
    try:
        return decoded.decode()
    except UnicodeDecodeError:
        raise malformed_form("A parameter is not valid UTF-8.") from None


def malformed_form(message: str) -> ApiError:
    return ApiError("MalformedQueryString", message)
