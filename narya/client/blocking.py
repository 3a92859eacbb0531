"""The client for scripts."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, TypeVar

from narya.client.methods import (
    RECONNECT_PAUSE,
    BaseClient,
    EventReader,
    as_http,
    checked,
    next_page,
    result_of,
    structured,
)
from narya.errors import NaryaError, NoHostError, Problem
from narya.model import JsonObject, Page, Record
from narya.operations import LAST_EVENT_HEADER, LONGEST_WAIT, VERSION_HEADER, Operation, StreamEvents

R = TypeVar("R")


class Client(BaseClient):
    """Each method blocks, and raises `NaryaError` (`NoHostError` if no host answers)."""

    def send(self, operation: Operation[R]) -> R:
        return structured(operation, self.fetch(operation))

    def fetch(self, operation: Operation[Any], timeout: float | None = None) -> bytes:
        """The body of the answer, as the host wrote it."""
        with self._respond(operation, timeout) as response:
            return checked(response.status, response.read())

    def call(
        self,
        server: str,
        tool: str,
        arguments: dict[str, Any] | None = None,
        *,
        directory: str | None = None,
        environment: dict[str, str] | None = None,
    ) -> JsonObject:
        """Call a tool and wait for its result, which may have `isError`. An interruption cancels it."""
        call_id = self.submit_call(server, tool, arguments, directory, environment, attached=True).id
        with self.cancelling(call_id):
            while (result := result_of(self.tool_call(call_id, LONGEST_WAIT))) is None:
                pass
        return result

    def items(self, operation: Operation[Page[R]]) -> Iterator[R]:
        while operation:
            page = self.send(operation)
            yield from page.items
            operation = next_page(operation, page.next_cursor)

    def events(self, *, type: str | None = None, last_event_id: str | None = None) -> Iterator[Record]:
        """Follow the log from the first `next`. It outwaits a host that goes away, with no gap or repeat."""
        operation = StreamEvents(type=type, last_event_id=last_event_id)
        return (structured(operation, body) for body in self.follow(operation))

    def follow(self, operation: StreamEvents, on_lost: Callable[[], None] = lambda: None) -> Iterator[bytes]:
        """The body of each event, as the host wrote it."""
        reader = EventReader(operation)
        while True:
            was_connected = False
            try:
                with self._respond(reader.operation, None) as response:
                    if response.status != 200:
                        checked(response.status, response.read())
                    reader.begin(response.headers[LAST_EVENT_HEADER])
                    was_connected = True
                    while chunk := response.read1():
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
            with suppress(NaryaError):
                self.cancel_call(call_id)
            raise

    @contextmanager
    def _respond(self, operation: Operation[Any], timeout: float | None) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            try:
                connection.sock.connect(str(self.home.socket))
            except OSError:
                raise self._no_host() from None
            connection.sock.settimeout(timeout)
            try:
                # The host may refuse a body, and say why, before it has read all of it.
                with suppress(ConnectionError):
                    connection.request(*as_http(operation), headers={"Connection": "close"})
                response = connection.getresponse()
                self._check_version(response.headers[VERSION_HEADER])
                yield response
            except TimeoutError:
                message = (
                    f"The host in {self.home.path} did not answer within {timeout:g} s. Is it suspended?"
                )
                raise NaryaError(Problem.LIFECYCLE, message) from None
            except (ConnectionError, HTTPException):
                raise self._host_lost() from None
