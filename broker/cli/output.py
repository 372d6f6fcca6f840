"""What commands print. Text from messages is shown, never obeyed by the terminal."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click


def printable(text: str) -> str:
    """One line, with control characters (escapes, line breaks, bidi marks) spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))  # in ASCII, so it too is safe on a terminal


def report(as_json: bool, value: Any, line: str) -> None:
    click.echo(json.dumps(value) if as_json else line)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A line for each row, whole, so that ids can be copied and the output piped.

    The last column may be long. Columns of numbers align to the right.
    """
    rows = list(rows)
    cells = [headings, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [bool(rows) and isinstance(rows[0][n], int) for n in range(len(headings))]
    lines = []
    for row in cells:
        columns = zip(row, widths, numeric, strict=True)
        line = "  ".join(c.rjust(width) if right else c.ljust(width) for c, width, right in columns)
        lines.append(line.rstrip())
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length or not sys.stdout.isatty() else text[: length - 1] + "…"


def duration(seconds: int | None) -> str:
    """The two largest units, as in `3h12m`."""
    if seconds is None:
        return "-"
    for size, unit, smaller, its_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if seconds >= size:
            return f"{seconds // size}{unit}{seconds % size // smaller:02}{its_unit}"
    return f"{seconds}s"


def moment(millis: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(millis // 1000))


def content(message: dict[str, Any]) -> str:
    """A message's group, attributes and body."""
    labels = {"group": message["group"]} if message["group"] else {}
    for name, value in message["attributes"].items():
        labels[name] = value.get("StringValue") or value.get("BinaryValue")
    prefix = "".join(f"[{name}={value}] " for name, value in labels.items())
    return prefix + (message["body"] or f"(unreadable: {message.get('unreadable')})")
