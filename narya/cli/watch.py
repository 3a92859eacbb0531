"""`narya status --watch`: one sweep, and from then on the event stream."""

import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import click

from narya.cli.connect import Link
from narya.cli.health import format_health, summary
from narya.cli.output import paint
from narya.errors import NoHostError
from narya.operations import GetCatalogue, ListRecords, ListToolServers, StreamEvents
from narya.wire.codec import decode

_TYPES = "host.started,config.reloaded,tool-server,tool-call"
_REDRAW = 1
_GATHER = 0.1
_GONE = {"type": "gone"}
_OWN_SCREEN, _USUAL_SCREEN = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"


class _Board:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.has_host = True
        self.servers: dict[str, dict[str, Any]] = {}
        self._sweep()

    def apply(self, events: list[Mapping[str, Any]]) -> None:
        for event in events:
            self.has_host = event is not _GONE
            if event["type"] in ("host.started", "config.reloaded"):
                self._sweep()
            elif event["type"] == "tool-server.status-changed" and "directory" not in event["data"]:
                self._change_status(event["time"], event["data"])
        if self.has_host:
            for cost in self._link.get(GetCatalogue())["servers"]:
                server = self.servers.get(cost["name"], {})
                server["calls"] = cost["calls"]
                if server.get("status") == "connected":
                    server |= {"tools": len(cost["tools"]), "catalogueBytes": cost["characters"]}

    def _sweep(self) -> None:
        self.servers = {server["name"]: server for server in self._link.get(ListToolServers())}

    def _change_status(self, moment: str, change: Mapping[str, Any]) -> None:
        if server := self.servers.get(change["server"]):
            server |= {
                "status": change["status"],
                "since": moment,
                "attempts": 0,
                "tools": 0,
                "catalogueBytes": 0,
            }
            server["lastError"] = change.get("reason", "")


def watch_health(link: Link) -> None:
    newest = link.get(ListRecords(limit=1))["items"]
    stream = StreamEvents(type=_TYPES, last_event_id=newest[0]["id"] if newest else None)
    events = SimpleQueue[Mapping[str, Any]]()

    def follow() -> None:
        for body in link.client.follow(stream, on_lost=lambda: events.put(_GONE)):
            events.put(decode(body))

    board = _Board(link)
    Thread(target=follow, daemon=True).start()
    with _screen(), suppress(KeyboardInterrupt):
        while True:
            _draw(board)
            with suppress(NoHostError):
                if batch := _next_batch(events, _REDRAW if sys.stdout.isatty() else None):
                    board.apply(batch)


def _next_batch(events: SimpleQueue[Mapping[str, Any]], timeout: float | None) -> list[Mapping[str, Any]]:
    try:
        batch = [events.get(timeout=timeout)]
    except Empty:
        return []
    time.sleep(_GATHER)
    return batch + [events.get() for _ in range(events.qsize())]


@contextmanager
def _screen() -> Iterator[None]:
    click.echo(_OWN_SCREEN * sys.stdout.isatty(), nl=False)
    try:
        yield
    finally:
        click.echo(_USUAL_SCREEN * sys.stdout.isatty(), nl=False)


def _draw(board: _Board) -> None:
    servers = list(board.servers.values())
    if not board.has_host:
        lines, footer = [], "The host is gone. Waiting for it…"
    else:
        lines, footer = format_health(servers, pings=False).split("\n"), summary(servers)
    if not sys.stdout.isatty():
        click.echo("\n".join([*lines, footer, ""]))
        return
    room = shutil.get_terminal_size().lines - 3
    if len(lines) > room:
        servers.sort(key=lambda server: server["status"] == "connected")
        lines = [*format_health(servers, pings=False).split("\n")[: room - 1], paint("…", "dim")]
    click.echo("\x1b[H" + "\x1b[K\n".join([*lines, "", paint(footer, "dim")]) + "\x1b[J", nl=False)
