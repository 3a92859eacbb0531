"""`narya demo`."""

import os
import signal
import time
from tempfile import TemporaryDirectory
from typing import Any

import click

from narya.cli.health import format_health
from narya.cli.options import command
from narya.cli.output import say, waiting
from narya.cli.transcripts import gist
from narya.client.blocking import Client
from narya.operations.host import ListToolServers
from narya.operations.messages import ListMessages
from narya.wire.codec import decode

_PROMPT = "What is 19 + 23?"


@command("demo")
def demo() -> None:
    """Run a real host with sample servers and a scripted model."""
    # Imported late, because `narya --help` loads every command's module.
    import trio

    from narya.host.serving import open_host
    from narya.testing import Call, Reply, sample_model, sample_server

    servers = {
        "missing": {"command": "no-such-mcp-server"},
        "silent": sample_server(faults={"silent"}),
        "working": sample_server(),
    }

    script: list[Any] = [
        Reply(calls=[Call("working__add", {"a": 19, "b": 23})]),
        lambda request: f"The tool says that it is {request.messages[-1].text}.",
    ]

    async def run(config: dict[str, Any]) -> None:
        async with open_host(config=config) as host:
            await host.ready()
            client = Client(host.home)
            await trio.to_thread.run_sync(_tour, client, abandon_on_cancel=True)
            await trio.to_thread.run_sync(_converse, client, abandon_on_cancel=True)

    with sample_model(script) as model:
        trio.run(run, {"servers": servers, **model.config()})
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


def _converse(client: Client) -> None:
    say("\nA conversation. The model is scripted, not real; the turn and its call are real.")
    say(f'\n$ narya run "{_PROMPT}"', "cyan")
    with TemporaryDirectory() as directory, waiting("Waiting for the turn"):
        session = client.create_session(directory, policy="unrestricted")
        turn = client.run(session.id, _PROMPT)
    if turn.error:
        raise click.ClickException(turn.error.message)
    for message in decode(client.fetch(ListMessages(id=session.id)))["items"][1:]:
        say(f"{'scripted model' if message['origin'] == 'model' else 'tool':>14}: {gist(message, 60)}")
