"""`narya status --watch`: one sweep, and from then on the event stream."""

import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import click

from narya._util.text import printable
from narya.cli.client import CommandClient
from narya.cli.health import health_rows, summary
from narya.cli.output import paint, screen_rows
from narya.errors import NaryaError, NoHostError
from narya.operations.events import StreamEvents
from narya.operations.host import GetConfig, GetToolServer, ListToolServers
from narya.operations.records import ListRecords
from narya.operations.tools import GetCatalogue
from narya.wire.codec import decode

_TYPES = "host.started,config.reloaded,config.rejected,tool-server,tool-call"
_REDRAW_SECONDS = 1
_BATCH_SECONDS = 0.1
_HOST_LOST = {"type": "gone"}
_ALTERNATE_SCREEN, _MAIN_SCREEN = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"


class _HealthTable:
    def __init__(self, client: CommandClient) -> None:
        self._client = client
        self.has_host = True
        self.config_error: str | None = None
        self.servers: dict[str, dict[str, Any]] = {}
        self._sweep()

    def apply(self, events: list[Mapping[str, Any]]) -> None:
        scoped = set()
        for event in events:
            self.has_host = event is not _HOST_LOST
            if event["type"] in ("host.started", "config.reloaded"):
                self._sweep()
            elif event["type"] == "config.rejected":
                self.config_error = event["data"]["reason"]
            elif event["type"] == "tool-server.status-changed" and "directory" in event["data"]:
                scoped.add(event["data"]["server"])
            elif event["type"] == "tool-server.status-changed":
                self._change_status(event["time"], event["data"])
        if self.has_host:
            # An event about one instance does not tell the status of its server, so ask the host.
            for name in scoped & self.servers.keys():
                with suppress(NaryaError):
                    self.servers[name] = self._client.get(GetToolServer(name))
            for cost in self._client.get(GetCatalogue())["servers"]:
                server = self.servers.get(cost["name"], {})
                server["calls"] = cost["calls"]
                if server.get("status") == "connected":
                    server |= {"tools": len(cost["tools"]), "catalogueBytes": cost["characters"]}

    def _sweep(self) -> None:
        self.servers = {server["name"]: server for server in self._client.get(ListToolServers())}
        self.config_error = self._client.get(GetConfig()).get("error")

    def _change_status(self, moment: str, change: Mapping[str, Any]) -> None:
        if server := self.servers.get(change["server"]):
            server.update(status=change["status"], since=moment, lastError=change.get("reason", ""))
            server.update(attempts=0, tools=0, catalogueBytes=0)


def watch_health(client: CommandClient) -> None:
    newest = client.get(ListRecords(limit=1))["items"]
    stream = StreamEvents(type=_TYPES, last_event_id=newest[0]["id"] if newest else None)
    events = SimpleQueue[Mapping[str, Any]]()

    def follow() -> None:
        for body in client.follow(stream, on_lost=lambda: events.put(_HOST_LOST)):
            events.put(decode(body))

    table = _HealthTable(client)
    Thread(target=follow, daemon=True).start()
    click.echo(_ALTERNATE_SCREEN * sys.stdout.isatty(), nl=False)
    try:
        with suppress(KeyboardInterrupt):
            while True:
                _draw(table)
                with suppress(Empty, NoHostError):
                    first = events.get(timeout=_REDRAW_SECONDS if sys.stdout.isatty() else None)
                    time.sleep(_BATCH_SECONDS)
                    table.apply([first, *(events.get() for _ in range(events.qsize()))])
    finally:
        click.echo(_MAIN_SCREEN * sys.stdout.isatty(), nl=False)


def _draw(table: _HealthTable) -> None:
    servers = list(table.servers.values())
    if not table.has_host:
        rows, footer = [], paint("The host is gone. Waiting for it…", "dim")
    else:
        rows, footer = health_rows(servers, pings=False), paint(summary(servers), "dim")
        if table.config_error:
            footer += "\n" + paint(printable(table.config_error), "red")
    if not sys.stdout.isatty():
        click.echo("\n".join([*rows, footer, ""]))
        return
    room = shutil.get_terminal_size().lines - screen_rows(footer) - 2
    if rows and sum(map(screen_rows, rows)) > room:
        rows = _most_urgent(servers, room)
    click.echo("\x1b[H" + "\n".join([*rows, "", footer]).replace("\n", "\x1b[K\n") + "\x1b[J", nl=False)


def _most_urgent(servers: list[dict[str, Any]], room: int) -> list[str]:
    """Whole rows, those not connected first, that fill at most `room` rows of the screen."""
    ordered = sorted(servers, key=lambda server: server["status"] == "connected")
    header, *rows = health_rows(ordered, pings=False)
    shown = sum(screen_rows(header) + end < room for end in accumulate(map(screen_rows, rows)))
    return [header, *rows[:shown], paint(f"… and {len(rows) - shown:,} more", "dim")]
