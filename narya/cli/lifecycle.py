"""Running, starting, stopping and describing the host."""

import logging
from contextlib import suppress

import click

from narya.cli.client import CommandClient
from narya.cli.health import format_health, read_health
from narya.cli.options import command, current_home, json_option, server_argument
from narya.cli.output import duration, note, print_body, print_fields, say, waiting
from narya.daemon.lifecycle import stop_host
from narya.daemon.service import refusal_file
from narya.errors import NaryaError
from narya.home import replace_private
from narya.operations.host import RestartToolServer


@command("serve", "serve --login-shell")
@click.option("--login-shell", is_flag=True, help="Take your login shell's environment in place of this one.")
@click.option(
    "--refusal-status",
    type=click.IntRange(0, 255),
    metavar="N",
    help="Exit with N if the host refuses to start, as it does with a broken config.",
)
def serve(login_shell: bool, refusal_status: int | None) -> None:
    """Run the host in the foreground, until SIGTERM or Ctrl-C."""
    from narya.host.background import run_host
    from narya.host.login_shell import login_environment, with_login_path

    home = current_home()
    try:
        run_host(home, login_environment if login_shell else with_login_path, stderr_level=logging.INFO)
    except NaryaError as error:
        if refusal_status is None:
            raise
        note(error.message, "red")
        with suppress(OSError):
            replace_private(refusal_file(home), error.message.encode(errors="replace"))
        raise SystemExit(refusal_status) from None


@command("start")
@json_option
def start(as_json: bool) -> None:
    """Run the host in the background, or start its service."""
    client = CommandClient(start=True)
    if not client.started:
        note("The host was already running.", "dim")
    _print_handshake(client, as_json)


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
        _print_handshake(CommandClient(start=True), as_json)
        return
    client = CommandClient(reload=True)
    client.fetch(RestartToolServer(name))
    body, servers = read_health(client, name, settle=True)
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
    _print_handshake(CommandClient(), as_json)


def _print_handshake(client: CommandClient, as_json: bool) -> None:
    if as_json:
        print_body(client.handshake)
        return
    print_fields(
        {
            "version": client.host["version"],
            "pid": str(client.host["pid"]),
            "uptime": duration(client.host["uptimeSeconds"]),
            "mode": client.host["mode"],
            "socket": str(client.home.socket),
            "store": client.host["storePath"],
        }
    )
