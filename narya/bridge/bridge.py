"""Copying messages between an agent and the host, with a thread for each direction."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from select import select
from threading import Lock, Thread

from narya._util import limits
from narya.bridge.requests import END_BYTES, OpenRequests, find_id
from narya.daemon.lifecycle import is_listening, start_host
from narya.errors import NaryaError, NoHostError, Problem
from narya.home import Home, working_directory
from narya.home.lock import is_locked
from narya.version import VERSION
from narya.wire import protocol
from narya.wire.codec import RequestId, decode, encode
from narya.wire.lines import READ_BYTES, SOCKET_BUFFER, LineSplitter, LineTooLongError, reuse_large_buffers

_LOOK_FOR_HOST_EVERY = 1
# `narya restart` leaves a moment with no host at all.
_WAIT_FOR_RESTART = 1.5
_WAIT_FOR_HOST = 15
_WAIT_FOR_LAST_REPLIES = 2
_POLL = 0.02
_HOST_LOST = "The Narya host went away before it answered. The request may have run, and was not sent again."


class Bridge:
    def __init__(
        self,
        home: Home,
        server: str | None,
        only: Sequence[str] | None,
        entry_environment: Mapping[str, str | None],
    ) -> None:
        self._home = home
        self._greeting = {
            "server": server,
            "only": only,
            "directory": working_directory(),
            "environment": dict(os.environ),
            "entryEnvironment": entry_environment,
            "resumed": False,
            "version": VERSION,
        }
        # The entry's variables are for one server, and must not reach the others through a host we start.
        for name in entry_environment:
            os.environ.pop(name, None)
        self._requests = OpenRequests()
        self._host: socket.socket | None = None
        # Once the host is known to be stopped, messages fail at once and do not each wait for a restart.
        self._was_stopped = False
        # Held to change `_requests` or `_host`, and never while waiting on the agent or the host.
        self._state = Lock()
        self._connecting, self._writing = Lock(), Lock()

    def run(self, on_note: Callable[[str], None]) -> None:
        """Relay until the agent closes our input. Raises `NaryaError` if it cannot begin."""
        self._home.check()
        if not is_listening(self._home):
            start_host(self._home)
        for note in self._connect():
            on_note(note)
        self._greeting["resumed"] = True
        reuse_large_buffers()
        self._copy_requests()
        deadline = time.monotonic() + _WAIT_FOR_LAST_REPLIES
        while self._requests.unanswered and time.monotonic() < deadline:
            time.sleep(_POLL)
        with self._writing:
            pass  # Let a reply that is being written get out.

    def _copy_requests(self) -> None:
        splitter, chunks = LineSplitter(), chain(_read_all(0), [b"\n"])
        for chunk in chunks:
            try:
                lines = splitter.feed(chunk)
            except LineTooLongError:
                lines = splitter.feed(self._refuse_long_line(splitter.flush(), chunk, chunks))
            if lines := [line for line in lines if line and not line.isspace()]:
                self._forward(lines)

    def _forward(self, lines: list[bytes]) -> None:
        problem = None if self._host else self._reconnect()
        with self._state:
            host = self._host
            unreadable = [line for line in lines if not self._requests.on_sent(line)]
            lost = [] if host else self._requests.take_lost()
        for line in unreadable:
            # The host could not read its id either.
            lines.remove(line)
            self._refuse(line, line, limits.NESTED_TOO_DEEPLY)
        if host is None:
            self._fail(lost, problem or _HOST_LOST)
            return
        # If this fails, the thread that reads from the host sees its end, and fails the request.
        with suppress(OSError):
            _write_lines(host.fileno(), lines)

    def _reconnect(self) -> str | None:
        """Why there is still no host, if there is none."""
        began = last_seen = time.monotonic()
        try:
            while time.monotonic() - began < _WAIT_FOR_HOST:
                if is_listening(self._home):
                    # A host that is dying may still accept a connection.
                    with suppress(NoHostError):
                        self._connect()
                        return None
                if is_locked(self._home):
                    last_seen, self._was_stopped = time.monotonic(), False
                elif self._home.registration.exists():
                    start_host(self._home)  # Only a host that was killed leaves its registration.
                    self._connect()
                    return None
                elif self._was_stopped or time.monotonic() - last_seen > _WAIT_FOR_RESTART:
                    self._was_stopped = True
                    return "The Narya host was stopped, so this did not run. A person can run `narya start`."
                time.sleep(_POLL)
        except NaryaError as error:
            return error.message
        return f"The Narya host does not answer. See {self._home.host_log}"

    def _connect(self) -> list[str]:
        with self._connecting:
            if self._host:
                return []
            host = socket.socket(socket.AF_UNIX)
            host.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)
            batches = filter(None, map(LineSplitter(sys.maxsize).feed, _read_all(host.fileno())))
            try:
                host.connect(str(self._home.bridge_socket))
                _write_lines(host.fileno(), [encode({**self._greeting, "replay": self._requests.replay()})])
                first, *following = next(batches, [b""])
                welcome = decode(first)
            except (OSError, ValueError):
                host.close()
                raise NoHostError(f"The Narya host went away. See {self._home.host_log}") from None
            if "error" in welcome:
                host.close()
                raise NaryaError(Problem.UNKNOWN_SERVER, welcome["error"])
            self._host, self._was_stopped = host, False
            Thread(target=self._copy_replies, args=[host, chain([following], batches)], daemon=True).start()
            return list(welcome["notes"])

    def _copy_replies(self, host: socket.socket, batches: Iterator[list[bytes]]) -> None:
        # Only whole lines are copied, so that a host that dies mid-message leaves the agent's stream intact.
        for lines in batches:
            with self._writing:
                with self._state:
                    for line in lines:
                        self._requests.on_received(line)
                _tell_agent(lines)
        with self._state:
            self._host = None
            lost = self._requests.take_lost()
        with suppress(OSError):
            host.shutdown(socket.SHUT_RDWR)
        self._fail(lost, _HOST_LOST)
        # An idle agent still has to hear of changes, once somebody else has brought the host back.
        while self._host is None:
            time.sleep(_LOOK_FOR_HOST_EVERY)
            with suppress(NaryaError):
                self._connect()

    def _refuse_long_line(self, start: bytes, chunk: bytes, chunks: Iterator[bytes]) -> bytes:
        """Returns what follows the line."""
        before = start
        while b"\n" not in chunk:
            before, chunk = before[-END_BYTES:] + chunk, next(chunks)
        end, _, following = chunk.partition(b"\n")
        self._refuse(start, before[-END_BYTES:] + end, limits.MESSAGE_TOO_LARGE)
        return following

    def _refuse(self, start: bytes, end: bytes, cause: str) -> None:
        self._fail([find_id(start, end)], f"Refused: {cause}.", protocol.INVALID_REQUEST)

    def _fail(
        self, requests: Sequence[RequestId | None], message: str, code: int = protocol.INTERNAL_ERROR
    ) -> None:
        for request_id in requests:
            with self._writing:
                _tell_agent([protocol.error_reply(request_id, {"code": code, "message": message})])


def _tell_agent(lines: Sequence[bytes]) -> None:
    try:
        _write_lines(1, lines)
    except OSError:
        os._exit(0)  # The agent is gone, and the other thread may be blocked for good.


def _read_all(descriptor: int) -> Iterator[bytes]:
    """This and `_write_lines` block, even on a descriptor that an agent has made non-blocking."""
    while True:
        try:
            chunk = os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            select([descriptor], [], [])
            continue
        except ConnectionError:
            return
        if not chunk:
            return
        yield chunk


def _write_lines(descriptor: int, lines: Sequence[bytes]) -> None:
    # The last newline is written apart, so that a long line, which comes alone, is never copied.
    unwritten = memoryview(b"\n".join(lines))
    while lines:
        try:
            written = os.writev(descriptor, (unwritten, b"\n"))
        except BlockingIOError:
            select([], [descriptor], [])
            continue
        if written > len(unwritten):
            return
        unwritten = unwritten[written:]
