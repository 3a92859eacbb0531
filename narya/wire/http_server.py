"""Hypercorn's HTTP protocols, on connections that we accept, read and write ourselves.

Its own listener would take over a live socket, and could not end a connection whose client stopped reading,
which would block shutdown for ever. Its own connection class switches tasks some twenty times a request.
"""

import os
import socket
import sys
from contextlib import suppress
from logging import Logger
from math import inf
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol import ProtocolWrapper
from hypercorn.trio.task_group import TaskGroup
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from narya.wire.lines import READ_BYTES

_KEEP_ALIVE_SECONDS = 60


class HttpServer:
    def __init__(self, app: Any, log: Logger) -> None:
        self._app = app
        self._config = Config()
        self._config.errorlog = log
        self._config.include_server_header = False
        self._config.keep_alive_max_requests = sys.maxsize

    async def handle(self, stream: trio.SocketStream) -> None:
        async with stream, trio.open_nursery() as nursery:
            nursery.start_soon(_hang_up_when_cancelled, stream)
            await _Connection(self._app, self._config, stream).run()
            nursery.cancel_scope.cancel()


class _Connection:
    def __init__(self, app: Any, config: Config, stream: trio.SocketStream) -> None:
        self._app, self._config, self._stream = app, config, stream
        self._reading = trio.move_on_after(_KEEP_ALIVE_SECONDS)
        self._writing = trio.Lock()
        # A response's head waits for its body, so that the client is woken once.
        self._head, self._is_holding_head = b"", False

    async def run(self) -> None:
        async with TaskGroup() as tasks:
            app, context, state = ASGIWrapper(self._run_app), WorkerContext(None), ConnectionState({})
            self._protocol = ProtocolWrapper(
                app, self._config, context, tasks, state, False, None, None, self._on_event, "http/1.1"
            )
            with self._reading, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                while data := await self._stream.receive_some(READ_BYTES):
                    await self._protocol.handle(RawData(bytes(data)))
            await self._protocol.handle(Closed())

    async def _run_app(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_whole(event: Any) -> None:
            self._is_holding_head = event["type"] == "http.response.start" and scope["http_version"] != "2"
            # Cancelled half-way, Hypercorn's `send` leaves its connection open or raises.
            await trio.lowlevel.checkpoint_if_cancelled()
            with trio.CancelScope(shield=True):
                await send(event)

        await self._app(scope, receive, send_whole)

    async def _on_event(self, event: Event) -> None:
        if isinstance(event, RawData) and self._is_holding_head:
            self._head, self._is_holding_head = event.data, False
        elif isinstance(event, RawData):
            data, self._head = self._head + event.data, b""
            await self._write(data)
        elif isinstance(event, Updated):
            self._reading.deadline = trio.current_time() + _KEEP_ALIVE_SECONDS if event.idle else inf
        elif isinstance(event, Closed):
            _hang_up(self._stream)
            self._reading.cancel()

    async def _write(self, data: bytes) -> None:
        try:
            if data and not self._writing.locked():
                with suppress(BlockingIOError):
                    data = data[os.write(self._stream.socket.fileno(), data) :]
            if data:
                async with self._writing:
                    await self._stream.send_all(data)
        except (OSError, trio.BrokenResourceError, trio.ClosedResourceError):
            self._reading.cancel()


async def _hang_up_when_cancelled(stream: trio.SocketStream) -> None:
    try:
        await trio.sleep_forever()
    finally:
        _hang_up(stream)


def _hang_up(stream: trio.SocketStream) -> None:
    with suppress(OSError):
        stream.socket.shutdown(socket.SHUT_RDWR)
