"""Hypercorn on connections that we accept ourselves.

Its own listener would take over a live socket, and it could not end a connection whose client stopped
reading, which would block shutdown for ever.
"""

import socket
import sys
from contextlib import suppress
from logging import Logger
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

_KEEP_ALIVE_SECONDS = 60


class HttpServer:
    def __init__(self, app: Any, log: Logger) -> None:
        self._app = app
        self._config = Config()
        self._config.errorlog = log
        self._config.include_server_header = False
        self._config.keep_alive_max_requests = sys.maxsize
        self._config.keep_alive_timeout = _KEEP_ALIVE_SECONDS
        self._context = WorkerContext(None)

    async def handle(self, stream: trio.SocketStream) -> None:
        connection: Any = stream
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_hang_up_when_cancelled, stream)
            await _Connection(ASGIWrapper(self._run_app), self._config, self._context, {}, connection).run()
            nursery.cancel_scope.cancel()

    async def _run_app(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_whole(event: Any) -> None:
            # Cancelled half-way, Hypercorn's `send` leaves its connection open or raises.
            await trio.lowlevel.checkpoint_if_cancelled()
            with trio.CancelScope(shield=True):
                await send(event)

        await self._app(scope, receive, send_whole)


class _Connection(TCPServer):
    async def _read_data(self) -> None:
        await super()._read_data()
        # Hypercorn would hold the descriptor of a client that has left until the keep-alive ran out.
        await self.idle_task.stop()

    async def _close(self) -> None:
        # Hypercorn would first send an end of file, which collides with a response that is still being sent.
        await self.stream.aclose()


async def _hang_up_when_cancelled(stream: trio.SocketStream) -> None:
    try:
        await trio.sleep_forever()
    finally:
        with suppress(OSError):
            stream.socket.shutdown(socket.SHUT_RDWR)
