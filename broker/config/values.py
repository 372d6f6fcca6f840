"""Reads the values that people write in more than one way, as `setting_types` marks them."""

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from msgspec import to_builtins

_UNITS = {
    name: Decimal(seconds)
    for seconds, names in {
        "0.001": "ms milli millis millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for name in names.split()
}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*([a-z]+)\s*"


def read_seconds(value: Any) -> int:
    text = str(value).strip().lower()
    if text[-1:].isdigit() and not re.search("[a-z]", text):
        text += "s"
    parts = re.findall(_PART, text)
    if not re.fullmatch(f"(?:{_PART})+", text) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f'{value!r} is not a duration. Write 30, "30s", "5m", "12h" or "4d".')
    seconds = sum(Decimal(number) * _UNITS[unit] for number, unit in parts)
    if seconds % 1:
        raise ValueError(f"{value!r} is not a whole number of seconds.")
    return int(seconds)


def read_json(value: Any) -> str:
    try:
        document = json.loads(value) if isinstance(value, str) else value
        if not isinstance(document, Mapping):
            raise ValueError("expected a table, or a JSON object in a string.")
        plain = to_builtins(document)  # TOML has dates of its own
        return json.dumps(plain, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except (json.JSONDecodeError, TypeError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}.") from None


READERS: dict[str, Callable[[Any], Any]] = {"seconds": read_seconds, "json": read_json}
