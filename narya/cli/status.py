"""`narya status`."""

import sys

import click

from narya.cli.connect import Link
from narya.cli.health import explain_how_to_declare, format_health, print_detail, read_health, summary
from narya.cli.options import command, json_option
from narya.cli.output import print_body, say


@command("status", "status git", "status --wait --check")
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Exit with 1 unless every server is connected.")
@click.option("--wait", is_flag=True, help="First wait until no server is still connecting.")
@json_option
def status(name: str | None, check: bool, wait: bool, as_json: bool) -> None:
    """Probe the servers, and show their health and cost."""
    link = Link()
    body, servers = read_health(link, name, settle=wait)
    if as_json:
        print_body(body)
    elif name is not None:
        print_detail(servers[0])
    elif not servers:
        explain_how_to_declare(link.home)
    else:
        click.echo(format_health(servers))
        if sys.stdout.isatty():
            say("\n" + summary(servers), "dim")
    if check and any(server["status"] != "connected" for server in servers):
        sys.exit(1)
