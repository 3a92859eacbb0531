"""`narya demo`."""

import os
import signal
import time

import click

from narya.cli.health import format_health
from narya.cli.options import command
from narya.cli.output import say, waiting
from narya.client.blocking import Client
from narya.operations.host import ListToolServers
from narya.wire.codec import decode


@command("demo")
def demo() -> None:
    """Run a real host with sample servers, in a temporary home."""
    # Imported late, because `narya --help` loads every command's module.
    import trio

    from narya.host.serving import open_host
    from narya.testing import sample_server

    servers = {
        "missing": {"command": "no-such-mcp-server"},
        "silent": sample_server(faults={"silent"}),
        "working": sample_server(),
    }

    async def run() -> None:
        async with open_host(config={"servers": servers}) as host:
            await host.ready()
            await trio.to_thread.run_sync(_tour, Client(host.home), abandon_on_cancel=True)

    trio.run(run)
    say("\nThe host has stopped, and left no process or file behind.")


def _tour(client: Client) -> None:
    say("A real host, with a working, a silent and a missing server.")
    say("\n$ narya status", "cyan")
    with waiting("Probing"):
        servers = decode(client.fetch(ListToolServers()))
    click.echo(format_health(servers))

    say("\n$ narya call working add a=2 b=3", "cyan")
    say(client.call("working", "add", {"a": 2, "b": 3})["content"][0]["text"])

    pid = client.tool_server("working").pid
    assert pid
    say(f"\n$ kill -9 {pid}  # the working server", "cyan")
    os.kill(pid, signal.SIGKILL)
    killed_at = time.monotonic()
    while (replacement := client.tool_server("working").pid) in (pid, None):
        time.sleep(0.02)
    say(f"It was back {time.monotonic() - killed_at:.1f} s later, as pid {replacement}.")
