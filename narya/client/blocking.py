"""The client for scripts."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, TypeVar

from narya.client.methods import BaseClient, as_http, checked, result_of, structured
from narya.errors import NaryaError, Problem
from narya.model import JsonObject
from narya.operations import LONGEST_WAIT, Operation

R = TypeVar("R")


class Client(BaseClient):
    """Each method blocks, and raises `NaryaError` (`NoHostError` if no host answers)."""

    def send(self, operation: Operation[R]) -> R:
        return structured(operation, self.fetch(operation))

    def fetch(self, operation: Operation[Any], timeout: float | None = None) -> bytes:
        """The body of the answer, as the host wrote it."""
        with self._respond(operation, timeout) as response:
            return checked(response.status, response.read())

    def call(self, server: str, tool: str, arguments: dict[str, Any] | None = None) -> JsonObject:
        """Call a tool and wait for its result, which may have `isError`. An interruption cancels it."""
        call_id = self.submit_call(server, tool, arguments).id
        with self.cancelling(call_id):
            while (result := result_of(self.tool_call(call_id, LONGEST_WAIT))) is None:
                pass
        return result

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
                yield connection.getresponse()
            except TimeoutError:
                message = (
                    f"The host in {self.home.path} did not answer within {timeout:g} s. Is it suspended?"
                )
                raise NaryaError(Problem.LIFECYCLE, message) from None
            except (ConnectionError, HTTPException):
                raise self._host_lost() from None
