"""Running, starting, stopping and describing the host."""

import logging

import click

from narya.claim import claim_home
from narya.cli.connect import Link
from narya.cli.health import format_health, read_health
from narya.cli.names import server_argument
from narya.cli.options import command, current_home, json_option
from narya.cli.output import duration, note, print_body, print_fields, say, waiting
from narya.client.lifecycle import stop_host
from narya.operations import RestartToolServer


@command("serve")
def serve() -> None:
    """Run the host in the foreground, until SIGTERM or Ctrl-C."""
    home = current_home()
    with claim_home(home):
        # After the claim, so that a second host is refused before half a second of imports.
        from narya.host.process import run_until_signalled

        run_until_signalled(home, stderr_level=logging.INFO)


@command("start")
@json_option
def start(as_json: bool) -> None:
    """Run the host in the background."""
    link = Link(start=True)
    if not link.started:
        note("The host was already running.", "dim")
    _print_handshake(link, as_json)


@command("stop")
def stop() -> None:
    """Stop the host and its servers."""
    with waiting("Stopping the host"):
        pid = stop_host(current_home())
    say(f"Stopped the host (pid {pid})." if pid else "No host was running.")


@command("restart", "restart git")
@server_argument(required=False)
@json_option
def restart(name: str | None, as_json: bool) -> None:
    """Restart the host, or one server."""
    if name is None:
        with waiting("Stopping the host"):
            stop_host(current_home())
        _print_handshake(Link(start=True), as_json)
        return
    link = Link(reload=True)
    link.client.fetch(RestartToolServer(name))
    body, servers = read_health(link, name, settle=True)
    if as_json:
        print_body(body)
    else:
        click.echo(format_health(servers))
    if servers[0]["status"] == "down":
        raise SystemExit(1)


@command("host --json")
@json_option
def host(as_json: bool) -> None:
    """Describe the running host."""
    _print_handshake(Link(), as_json)


def _print_handshake(link: Link, as_json: bool) -> None:
    if as_json:
        print_body(link.handshake)
        return
    print_fields(
        {
            "version": link.host["version"],
            "pid": str(link.host["pid"]),
            "uptime": duration(link.host["uptimeSeconds"]),
            "mode": link.host["mode"],
            "socket": str(link.home.socket),
            "store": link.host["storePath"],
        }
    )
