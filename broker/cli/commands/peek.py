"""`fanq peek`."""

from itertools import islice

import click

from fanq.broker.cli.client import Client, client_command
from fanq.broker.cli.output import content, moment, print_json, print_table, shortened


@client_command
@click.argument("queue")
@click.option("--limit", "-n", type=click.IntRange(1), default=10, show_default=True)
@click.option("--search", "-s", help="Only messages that hold this text, in any case.")
def peek(client: Client, as_json: bool, queue: str, limit: int, search: str | None) -> None:
    """Show a queue's oldest messages, and consume nothing."""
    with client.queue(queue) as arn:
        pages = client.pages("queues", arn, "messages", limit=min(limit, 1000), search=search)
        messages = list(islice((each for page in pages for each in page["messages"]), limit))
    if as_json:
        return print_json(messages)
    if not messages:
        return click.echo("No messages.", err=True)
    rows = (
        [m["id"], moment(m["sent_at"]), m["state"], m["receive_count"], shortened(content(m), 200)]
        for m in messages
    )
    print_table(["ID", "SENT", "STATE", "RECEIVES", "MESSAGE"], rows)
