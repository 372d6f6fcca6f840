"""`fanq ls`."""

import click

from fanq.broker.cli.client import Client, client_command
from fanq.broker.cli.output import duration, print_json, print_table


@client_command
@click.argument("prefix", default="")
def ls(client: Client, as_json: bool, prefix: str) -> None:
    """List queues with their depths and oldest age, in every region."""
    queues = [queue for page in client.pages("queues", prefix=prefix) for queue in page["queues"]]
    if as_json:
        print_json(queues)
    elif queues:
        columns = "name", "region", "visible", "in_flight", "delayed"
        rows = ([*map(queue.get, columns), duration(queue["oldest_age"])] for queue in queues)
        print_table(["QUEUE", "REGION", "VISIBLE", "IN FLIGHT", "DELAYED", "OLDEST"], rows)
    else:
        click.echo("No queues.", err=True)
