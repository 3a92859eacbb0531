"""The client for trio and asyncio."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import httpx2

from narya.client.base import (
    RECONNECT_PAUSE,
    BaseClient,
    EventReader,
    as_http,
    checked,
    had_ended,
    next_page,
    result_of,
    structured,
)
from narya.client.methods import Methods
from narya.errors import NaryaError, NoHostError
from narya.model import EventType, JsonObject, Page, Record, Turn
from narya.operations import LAST_EVENT_HEADER, LONGEST_WAIT, VERSION_HEADER, Operation, StreamEvents

R = TypeVar("R")

_CANCEL_WAIT = 1


class AsyncClient(Methods, BaseClient):
    """The twin of `Client`, with each method a coroutine."""

    async def send(self, operation: Operation[R]) -> R:
        return structured(operation, await self.fetch(operation))

    async def fetch(self, operation: Operation[Any]) -> bytes:
        """The body of the answer, as the host wrote it."""
        async with self._respond(operation) as response:
            return checked(response.status_code, await response.aread())

    async def call(
        self,
        server: str,
        tool: str,
        arguments: dict[str, Any] | None = None,
        *,
        directory: str | None = None,
        environment: dict[str, str] | None = None,
    ) -> JsonObject:
        """Call a tool and wait for its result, which may have `isError`. Cancelling this cancels the call."""
        call_id = (await self.submit_call(server, tool, arguments, directory, environment, attached=True)).id
        try:
            while (result := result_of(await self.tool_call(call_id, LONGEST_WAIT))) is None:
                pass
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_CANCEL_WAIT, shield=True), suppress(NaryaError):
                await self.cancel_call(call_id)
            raise
        return result

    async def run(self, session_id: str, text: str, **options: Any) -> Turn:
        """Send a message, with the options of `submit_message`, and return its turn once that has ended."""
        turn_id = (await self.submit_message(session_id, text, **options)).turn_id
        while not (turn := await self.turn(turn_id, LONGEST_WAIT)).status.has_ended:
            pass
        return turn

    async def run_events(self, session_id: str, text: str, **options: Any) -> AsyncGenerator[Record, None]:
        """Send a message, and yield the events of its turn, up to `turn.finished`."""
        (newest,) = (await self.records(limit=1)).items
        turn_id = (await self.submit_message(session_id, text, **options)).turn_id
        if options.get("key") and had_ended(await self.turn(turn_id), newest):
            return
        async with aclosing(self.events(session=session_id, last_event_id=newest.id)) as events:
            async for event in events:
                if event.data.get("turnId") == turn_id:
                    yield event
                    if event.type == EventType.TURN_FINISHED:
                        return

    async def items(self, operation: Operation[Page[R]]) -> AsyncIterator[R]:
        while operation:
            page = await self.send(operation)
            for item in page.items:
                yield item
            operation = next_page(operation, page.next_cursor)

    async def events(
        self,
        *,
        type: str | list[str] | None = None,
        session: str | None = None,
        last_event_id: str | None = None,
    ) -> AsyncGenerator[Record, None]:
        """Follow the log from the first `anext`. It waits for a lost host, with no gap or repeat."""
        reader = EventReader(StreamEvents(type=type, session=session, last_event_id=last_event_id))
        while True:
            try:
                async with self._respond(reader.operation) as response:
                    if response.status_code != 200:
                        checked(response.status_code, await response.aread())
                    reader.begin(response.headers[LAST_EVENT_HEADER])
                    async for chunk in response.aiter_raw():
                        for body in reader.feed(chunk):
                            yield structured(reader.operation, body)
            except NoHostError:
                if not reader.has_begun:
                    raise
            await anyio.sleep(RECONNECT_PAUSE)

    @asynccontextmanager
    async def _respond(self, operation: Operation[Any]) -> AsyncIterator[httpx2.Response]:
        method, target, body = as_http(operation)
        request = httpx2.Request(
            method, f"http://localhost{target}", content=body, headers={"Connection": "close"}
        )
        # There is no TLS on the socket, and `verify` would load every CA certificate.
        async with httpx2.AsyncHTTPTransport(uds=str(self.home.socket), verify=False) as transport:
            try:
                response = await transport.handle_async_request(request)
                try:
                    self._check_version(response.headers.get(VERSION_HEADER))
                    yield response
                finally:
                    await response.aclose()
            except httpx2.ConnectError:
                raise self._no_host() from None
            except httpx2.TransportError:
                raise self._host_lost() from None
