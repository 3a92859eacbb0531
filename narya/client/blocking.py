"""The client for scripts."""

from collections.abc import Iterator
from typing import Any, TypeVar

from narya.client.base import next_page, result_of, structured
from narya.client.connection import Connection
from narya.client.methods import Methods
from narya.model import JsonObject, Page, Record
from narya.operations import LONGEST_WAIT, Operation, StreamEvents

R = TypeVar("R")


class Client(Methods, Connection):
    """Each method blocks, and raises `NaryaError` (`NoHostError` if no host answers)."""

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
        """Follow the log from the first `next`. It waits for a lost host, with no gap or repeat."""
        operation = StreamEvents(type=type, last_event_id=last_event_id)
        return (structured(operation, body) for body in self.follow(operation))
