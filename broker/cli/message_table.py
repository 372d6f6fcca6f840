"""Messages as `peek`, `tail`, `kept` and `publishes` show them."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from fanq.broker.cli.output import print_table, short_name, terminal_width

_SHORT_ID = 8
_WIDTH_FOR_WHOLE_IDS = 140

envelope_option = click.option(
    "--envelope", is_flag=True, help="Show a topic's envelope, and not only the message in it."
)


def print_messages(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row begins with an id. A narrow terminal gets enough of it to tell the rows apart."""
    rows = list(rows)
    if not rows:
        click.echo("No messages.", err=True)
        return
    if sys.stdout.isatty() and terminal_width() < _WIDTH_FOR_WHOLE_IDS:
        ids, length = {str(row[0]) for row in rows}, _SHORT_ID
        while len({each[:length] for each in ids}) < len(ids):
            length += 1
        rows = [[str(row[0])[:length], *row[1:]] for row in rows]
    print_table(["ID", *headings], rows, fit=True)


def content(message: Mapping[str, Any], *, envelope: bool = True) -> str:
    """A message's group, attributes and body."""
    labels = [("group", message.get("group")), ("subject", message.get("subject"))]
    for name, value in (message.get("attributes") or {}).items():
        labels.append((name, value.get("StringValue") or value.get("BinaryValue")))
    body = message["body"] or f"(unreadable: {message.get('unreadable') or 'it is encrypted'})"
    if not envelope and (opened := _opened(body)):
        body, labels = opened[0], labels + opened[1]
    return "".join(f"[{name}={value}] " for name, value in labels if value) + body


def _opened(body: str) -> tuple[str, list[tuple[str, Any]]] | None:
    """The message in an SNS envelope, with its topic, subject and attributes."""
    if '"Notification"' not in body:  # far quicker than to parse it
        return None
    try:
        found = json.loads(body)
        if found["Type"] != "Notification" or not isinstance(found["Message"], str):
            return None
        labels = [("topic", short_name(found["TopicArn"])), ("subject", found.get("Subject"))]
        labels += [(name, v["Value"]) for name, v in found.get("MessageAttributes", {}).items()]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return found["Message"], labels
