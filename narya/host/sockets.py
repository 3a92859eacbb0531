"""Owner-only Unix sockets, and keeping them in place."""

import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from logging import Logger
from pathlib import Path

import trio

from narya._util.tasks import Tasks, contained
from narya.errors import NaryaError, Problem
from narya.home import is_still_at

_BACKLOG = 1024

Handler = Callable[[trio.SocketStream], Awaitable[None]]


class Listener:
    """Listens in place of whatever a dead host left. Only the holder of the home's lock may make one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_error: str | None = None
        self._listener, self._file = _bind(path)

    def serve(self, handle: Handler, tasks: Tasks) -> None:
        """An error in one connection ends only that one."""

        async def serve_one(stream: trio.SocketStream) -> None:
            with contained(tasks.log, "a client's connection"):
                await handle(stream)

        async def accept() -> None:
            while True:
                listener = self._listener
                try:
                    await trio.serve_listeners(serve_one, [listener], handler_nursery=tasks.nursery)
                except* trio.ClosedResourceError:
                    if listener is self._listener:
                        raise

        tasks.keep_running(accept)

    def restore(self, log: Logger) -> None:
        """Listen again if the file has gone. Open connections go on."""
        if is_still_at(self._path, self._file):
            return
        unreachable = self._listener
        try:
            self._listener, self._file = _bind(self._path)
        except NaryaError as error:
            if error.message != self._last_error:
                log.error("%s", error.message)
            self._last_error = error.message
        else:
            self._last_error = None
            unreachable.socket.close()
            log.warning("%s was deleted or replaced, and has been made again", self._path)

    def close(self) -> None:
        """A successor's socket at the same path is left alone."""
        with suppress(OSError):
            # The time is compared too: once our socket is closed, a new one may reuse its inode.
            now = self._path.stat()
            if os.path.samestat(now, self._file) and now.st_mtime_ns == self._file.st_mtime_ns:
                self._path.unlink()
        self._listener.socket.close()


def _bind(path: Path) -> tuple[trio.SocketListener, os.stat_result]:
    try:
        with ExitStack() as stack:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            path.unlink(missing_ok=True)
            if sys.platform == "linux":
                os.fchmod(listener.fileno(), 0o600)  # The file takes this mode from its first moment.
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen(_BACKLOG)
            file = path.stat()
            stack.pop_all()
    except OSError as error:
        raise NaryaError(Problem.BAD_HOME, f"Cannot listen on {path}: {error.strerror}.") from error
    return trio.SocketListener(trio.socket.from_stdlib_socket(listener)), file
