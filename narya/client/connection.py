"""Blocking HTTP to the host. It imports no tag, so that a command loads only the tags that it uses."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import TYPE_CHECKING, Any, TypeVar

from narya.client.base import RECONNECT_PAUSE, BaseClient, EventReader, as_http, checked, structured
from narya.errors import NaryaError, NoHostError, Problem
from narya.operations.common import LAST_EVENT_HEADER, VERSION_HEADER, Operation

if TYPE_CHECKING:
    from narya.operations import StreamEvents

R = TypeVar("R")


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
            from narya.operations.calls import CancelToolCall

            with suppress(NaryaError):
                self.fetch(CancelToolCall(call_id))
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
