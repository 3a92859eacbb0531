"""How the health of the servers is shown."""

import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import inf
from shlex import quote
from typing import Any

import click

from narya._util.text import count
from narya.cli.client import CommandClient
from narya.cli.output import Cell, Styled, duration, format_rows, print_fields, say, seconds_since, waiting
from narya.home import Home
from narya.operations.host import GetToolServer, ListToolServers
from narya.operations.tools import QueryTools
from narya.wire.codec import decode

Health = Mapping[str, Any]

COLOURS = {"connected": "green", "connecting": "yellow", "down": "red", "waiting-for-sign-in": "magenta"}
_HEADER = ["SERVER", "STATUS", ">FOR", ">CALLS", ">TOOLS", ">CONTEXT", ">PING"]
_POLL = 0.05
_MOST_FIRST_RESULTS = 10


def read_health(
    client: CommandClient,
    name: str | None,
    *,
    settle: bool,
    only: Collection[str] | None = None,
    within: float = inf,
) -> tuple[bytes, list[Health]]:
    """One server's health or all of them, as a body and as entries. `settle` waits while any connects."""
    with waiting("Waiting for servers"):
        pause, deadline = _POLL, time.monotonic() + within
        while True:
            body = client.fetch(ListToolServers() if name is None else GetToolServer(name))
            servers = decode(body) if name is None else [decode(body)]
            servers = [server for server in servers if only is None or server["name"] in only]
            is_connecting = any(server["status"] == "connecting" for server in servers)
            if not (settle and is_connecting) or time.monotonic() > deadline:
                return body, servers
            time.sleep(pause)
            # Each request probes every server, so the polling slows down while a server is slow to start.
            pause = min(pause * 1.3, 2)


def show_first_results(client: CommandClient, names: Collection[str]) -> bool:
    """Wait for these servers' first attempts, and show how they went. False if any is down."""
    from narya.home import last_used

    _, servers = read_health(client, None, settle=True, only=names)
    if down := [server["name"] for server in servers if server["status"] == "down"]:
        # A server may be down only for want of this shell's variables, so try it again with them.
        for name in down:
            if directory := last_used.recall(client.home, name):
                client.get(
                    QueryTools(server=name, directory=directory, environment=dict(os.environ), limit=1)
                )
        _, servers = read_health(client, None, settle=True, only=names)
    if len(servers) <= _MOST_FIRST_RESULTS:
        click.echo(format_health(servers))
    elif troubled := [server for server in servers if server["status"] != "connected"]:
        click.echo(format_health(troubled))
        say(f"\n{summary(servers)}\nTo see what a server wrote, run: narya logs NAME")
    else:
        say(summary(servers))
    return all(server["status"] != "down" for server in servers)


def format_health(servers: Sequence[Health]) -> str:
    return "\n".join(health_rows(servers, pings=True))


def health_rows(servers: Sequence[Health], *, pings: bool) -> list[str]:
    """The header, and then each server's lines."""
    return format_rows(_HEADER if pings else _HEADER[:-1], [_row(server, pings) for server in servers])


def summary(servers: Sequence[Health]) -> str:
    statuses = Counter(server["status"] for server in servers)
    parts = ", ".join(f"{statuses[status]} {status}" for status in COLOURS if statuses[status])
    tools, context = (sum(server[key] for server in servers) for key in ("tools", "catalogueBytes"))
    return f"{parts}; {count(tools, 'tool')} in {count(context, 'character')} of context"


def print_detail(server: Health, errors: str | None) -> None:
    retry = "nextRetryAt" in server and f"in {duration(-seconds_since(server['nextRetryAt']))}"
    status = f"{server['status']} for {duration(seconds_since(server['since']))}"
    print_fields(
        {
            "server": server["name"],
            "package": server.get("package"),
            "status": Styled(status, COLOURS[server["status"]]),
            "reason": reason_of(server),
            "sign-in page": server.get("signInUrl"),
            "directory": server.get("directory"),
            "next attempt": retry or None,
            "transport": server.get("transport"),
            "revision": server.get("revision"),
            "pid": str(server.get("pid", "")),
            "memory": f"{server['memoryBytes'] / 1e6:,.0f} MB" if "memoryBytes" in server else None,
            "ping": _ping(server) if "pingMs" in server else None,
            "tools": f"{server['tools']:,}",
            "context": count(server["catalogueBytes"], "character"),
            "calls": f"{server['calls']:,}",
            "errors": errors,
        }
    )


def explain_how_to_declare(home: Home) -> None:
    say(
        "No servers are declared. Bring in those that your agents have, or add one:\n\n"
        "  narya import\n  narya add time -- uvx mcp-server-time\n\n"
        f"Or write a [servers.NAME] table in {home.config}"
    )


def _row(server: Health, pings: bool) -> list[Cell]:
    start: list[Cell] = [
        server["name"] + (f" (package {server['package']})" if "package" in server else ""),
        Styled(server["status"], COLOURS[server["status"]]),
        duration(seconds_since(server["since"])),
        f"{server['calls']:,}",
    ]
    if server["status"] == "connected" and not server.get("lastError"):
        cost = [f"{server['tools']:,}", f"{server['catalogueBytes']:,}"]
        return [*start, *cost, *([_ping(server)] if pings else [])]
    return [*start, reason_of(server)]


def _ping(server: Health) -> str:
    return f"{server['pingMs'] or '<1'} ms"


def reason_of(server: Health) -> str:
    login = f"run: narya login {quote(server['name'])}"
    if server["status"] == "waiting-for-sign-in":
        return login
    if "the sign-in" in server.get("lastError", "") and "unavailable" not in server["lastError"]:
        return f"{server['lastError']}; {login}"
    attempts = f" ({server['attempts']:,} attempts)" if server["attempts"] > 1 else ""
    return str(server.get("lastError", "")) + attempts
