"""The client for scripts."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, TypeVar

from narya.client.base import had_ended, next_page, result_of, structured
from narya.client.connection import Connection
from narya.client.methods import Methods
from narya.model import EventType, JsonObject, Page, Record, Turn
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

    def run(self, session_id: str, text: str, **options: Any) -> Turn:
        """Send a message, with the options of `submit_message`, and return its turn once that has ended."""
        turn_id = self.submit_message(session_id, text, **options).turn_id
        while not (turn := self.turn(turn_id, LONGEST_WAIT)).status.has_ended:
            pass
        return turn

    def run_events(self, session_id: str, text: str, **options: Any) -> Generator[Record, None, None]:
        """Send a message, and yield the events of its turn, up to `turn.finished`."""
        (newest,) = self.records(limit=1).items
        turn_id = self.submit_message(session_id, text, **options).turn_id
        if options.get("key") and had_ended(self.turn(turn_id), newest):
            return
        with closing(self.events(session=session_id, last_event_id=newest.id)) as events:
            for event in events:
                if event.data.get("turnId") == turn_id:
                    yield event
                    if event.type == EventType.TURN_FINISHED:
                        return

    def items(self, operation: Operation[Page[R]]) -> Iterator[R]:
        while operation:
            page = self.send(operation)
            yield from page.items
            operation = next_page(operation, page.next_cursor)

    def events(
        self,
        *,
        type: str | list[str] | None = None,
        session: str | None = None,
        last_event_id: str | None = None,
    ) -> Generator[Record, None, None]:
        """Follow the log from the first `next`. It waits for a lost host, with no gap or repeat."""
        operation = StreamEvents(type=type, session=session, last_event_id=last_event_id)
        return (structured(operation, body) for body in self.follow(operation))
