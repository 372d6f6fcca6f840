"""What commands print. Text from messages is shown, never obeyed by the terminal."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar
from unicodedata import east_asian_width

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_LEAST_ROOM = 12


def printable(text: str) -> str:
    """One line, with control characters (escapes, line breaks, bidi marks) spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))  # in ASCII, so it too is safe on a terminal


def report(as_json: bool, value: Any, line: str) -> None:
    click.echo(json.dumps(value) if as_json else line)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, fit: bool = False
) -> None:
    """A line for each row, whole, so that ids can be copied and the output piped.

    The last column may be long: with `fit`, it is cut at the edge of a terminal. Columns of
    numbers align to the right.
    """
    rows = list(rows)
    cells = [headings, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [bool(rows) and isinstance(rows[0][n], int) for n in range(len(headings))]
    widths[-1] *= numeric[-1]  # so that one long text does not pad every line
    is_cut = fit and sys.stdout.isatty() and not numeric[-1]
    room = max(_LEAST_ROOM, terminal_width() - sum(widths) - 2 * (len(widths) - 1))
    if is_cut:
        cells = [[*row[:-1], _shortened(row[-1], room)] for row in cells]
    columns = zip(widths, numeric, strict=True)
    layout = "  ".join(f"%{'' if right else '-'}{width}s" for width, right in columns)
    lines = [(layout % tuple(row)).rstrip() for row in cells]
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))


def terminal_width() -> int:
    import shutil

    return shutil.get_terminal_size().columns


def _shortened(text: str, room: int) -> str:
    """Chinese characters and emoji take two columns."""
    used = fitting = 0
    for character in text:
        used += 2 if east_asian_width(character) in "WF" else 1
        if used > room:
            return text[:fitting] + "…"
        fitting += used < room
    return text


def short_name(address: str) -> str:
    """The name in an ARN, without its type. Any other text stays as it is."""
    parts = address.split(":", 5)
    if len(parts) < 6 or parts[0] != "arn":
        return address
    name = parts[5].removeprefix("function:")
    return name if parts[2] == "s3" else name.partition("/")[2] or name


def limit_option(default: int = 20) -> Callable[[Command], Command]:
    return click.option(
        "--limit",
        "-n",
        type=click.IntRange(1),
        default=default,
        show_default=True,
        help="Show at most so many.",
    )


def counted(messages: int) -> str:
    return f"{messages} message{'s' * (messages != 1)}"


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
