"""`narya status`."""

import sys
from math import inf

import click

from narya._util.text import count
from narya.cli.client import CommandClient
from narya.cli.health import explain_how_to_declare, format_health, print_detail, read_health, summary
from narya.cli.options import command, json_option, server_argument
from narya.cli.output import note, print_body, say
from narya.cli.permissions import describe_ask
from narya.operations.permissions import ListPermissions

_CHECK_WAIT = 3
_MOST_ASKS = 10


@command("status", "status git", "status --wait --check")
@server_argument(required=False)
@click.option("--check", is_flag=True, help="Exit with 1 unless every server is connected.")
@click.option("--wait", is_flag=True, help="First wait until no server is still connecting.")
@click.option("--watch", is_flag=True, help="Keep the table up to date, from the event stream.")
@json_option
def status(name: str | None, check: bool, wait: bool, watch: bool, as_json: bool) -> None:
    """Probe the servers, and show their health and cost."""
    if watch and (name or check or as_json):
        raise click.UsageError(
            "--watch takes no NAME, --check or --json. To script it, use: narya events --json"
        )
    client = CommandClient()
    if watch:
        from narya.cli.watch import watch_health

        watch_health(client)
        return
    # --check waits briefly too, because an instance reconnects when its last caller leaves.
    body, servers = read_health(client, name, settle=wait or check, within=inf if wait else _CHECK_WAIT)
    if as_json:
        print_body(body)
    elif name is not None:
        from narya.cli.history import error_rate, print_history

        print_detail(servers[0], error_rate(client, name))
        print_history(client, name)
    elif not servers:
        explain_how_to_declare(client.home)
    else:
        click.echo(format_health(servers))
        if sys.stdout.isatty():
            say("\n" + summary(servers), "dim")
    if asks := client.get(ListPermissions())["items"]:
        note(f"{count(len(asks), 'call')} waiting for your decision. Run: narya permissions")
        for ask in asks[:_MOST_ASKS]:
            note(f"  {describe_ask(ask)}", "magenta")
    if check and any(server["status"] != "connected" for server in servers):
        sys.exit(1)
