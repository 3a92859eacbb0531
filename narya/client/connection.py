"""Blocking HTTP to the host. It imports no tag, so that a command loads only the tags that it uses."""

import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import TYPE_CHECKING, Any, TypeVar

from narya.client.base import RECONNECT_PAUSE, BaseClient, EventReader, as_http, checked, structured
from narya.errors import NaryaError, NoHostError, Problem
from narya.operations.common import LAST_EVENT_HEADER, VERSION_HEADER, Operation

if TYPE_CHECKING:
    from narya.operations import StreamEvents

R = TypeVar("R")


class _Response:
    """HTTP/1.0 has no chunks to parse. Importing `http.client` would take a seventh of a command's time."""

    def __init__(self, answer: BufferedReader) -> None:
        self.body, self._headers = answer, {}
        if not (start := re.match(rb"HTTP/\S+ (\d+)", answer.readline())):
            raise ConnectionError
        self.status = int(start[1])
        while (line := answer.readline()) != b"\r\n":
            if not line:
                raise ConnectionError
            name, _, value = line.decode("latin-1").partition(":")
            self._headers[name.lower()] = value.strip()

    def header(self, name: str) -> str | None:
        return self._headers.get(name.lower())

    def read(self) -> bytes:
        length = int(self.header("Content-Length") or -1)
        if len(body := self.body.read(length)) < length:
            raise ConnectionError
        return body


class Connection(BaseClient):
    """Sends any operation, on a new socket each time."""

    def send(self, operation: Operation[R]) -> R:
        return structured(operation, self.fetch(operation))

    def fetch(self, operation: Operation[Any], timeout: float | None = None) -> bytes:
        """The body of the answer, as the host wrote it."""
        with self._respond(operation, timeout) as response:
            return checked(response.status, response.read())

    def follow(
        self, operation: "StreamEvents", on_lost: Callable[[], None] = lambda: None
    ) -> Iterator[bytes]:
        """The body of each event, as the host wrote it."""
        reader = EventReader(operation)
        while True:
            was_connected = False
            try:
                with self._respond(reader.operation, None) as response:
                    if response.status != 200:
                        checked(response.status, response.read())
                    reader.begin(response.header(LAST_EVENT_HEADER) or "0")
                    was_connected = True
                    while chunk := response.body.read1():
                        yield from reader.feed(chunk)
            except NoHostError:
                if not reader.has_begun:
                    raise
            if was_connected:
                on_lost()
            time.sleep(RECONNECT_PAUSE)

    @contextmanager
    def cancelling(self, call_id: str) -> Iterator[None]:
        """Cancel a call if the block that waits for it is interrupted."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            from narya.operations.calls import CancelToolCall

            with suppress(NaryaError):
                self.fetch(CancelToolCall(call_id))
            raise

    @contextmanager
    def _respond(self, operation: Operation[Any], timeout: float | None) -> Iterator[_Response]:
        method, target, body = as_http(operation)
        head = f"{method} {target} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body or b'')}\r\n\r\n"
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
            try:
                connection.connect(str(self.home.socket))
            except OSError:
                raise self._no_host() from None
            connection.settimeout(timeout)
            try:
                # The host may refuse a body, and say why, before it has read all of it.
                with suppress(ConnectionError):
                    connection.sendall(head.encode() + (body or b""))
                response = _Response(answer)
                self._check_version(response.header(VERSION_HEADER))
                yield response
            except TimeoutError:
                message = (
                    f"The host in {self.home.path} did not answer within {timeout:g} s. Is it suspended?"
                )
                raise NaryaError(Problem.LIFECYCLE, message) from None
            except ConnectionError:
                raise self._host_lost() from None
