"""Running, starting, stopping and describing the host."""

import logging

from narya.claim import claim_home
from narya.cli.connect import Link
from narya.cli.options import command, current_home, json_option
from narya.cli.output import duration, note, print_body, print_fields, say, waiting
from narya.client.lifecycle import stop_host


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


@command("restart")
@json_option
def restart(as_json: bool) -> None:
    """Stop the host, and start it in the background."""
    with waiting("Stopping the host"):
        stop_host(current_home())
    _print_handshake(Link(start=True), as_json)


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
