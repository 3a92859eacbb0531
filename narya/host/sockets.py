"""Owner-only Unix sockets."""

import os
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from logging import Logger
from pathlib import Path

import trio

from narya.errors import NaryaError, Problem

_BACKLOG = 1024


@contextmanager
def listening(path: Path) -> Iterator[trio.SocketListener]:
    """Listen in place of whatever a dead host left. Only the holder of the home's lock may call this."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.unlink(missing_ok=True)
            if sys.platform == "linux":
                os.fchmod(listener.fileno(), 0o600)  # The file takes this mode from its first moment.
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen(_BACKLOG)
        except OSError as error:
            raise NaryaError(Problem.BAD_HOME, f"Cannot listen on {path}: {error.strerror}.") from error
        try:
            yield trio.SocketListener(trio.socket.from_stdlib_socket(listener))
        finally:
            path.unlink(missing_ok=True)


async def serve_connections(
    listener: trio.SocketListener, handle: Callable[[trio.SocketStream], Awaitable[None]], log: Logger
) -> None:
    """An error in one connection ends only that one."""

    async def contained(stream: trio.SocketStream) -> None:
        try:
            await handle(stream)
        except Exception:
            log.exception("Unexpected error in a client's connection")

    await trio.serve_listeners(contained, [listener])
