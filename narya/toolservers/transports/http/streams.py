"""The event streams that carry replies: that of one request, and the single one of HTTP+SSE."""

from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress

import httpx2
import trio

from narya.toolservers.protocol.faults import Fault
from narya.toolservers.transports.http.bodies import EventReader, is_event_stream
from narya.toolservers.transports.http.client import ServerClient
from narya.toolservers.transports.http.faults import network_fault, status_fault

_TRIES_TO_RESUME = 2
# A server that says `retry: 0` and closes each stream must not keep us spinning.
_SHORTEST_PAUSE = 0.05


async def resume(client: ServerClient, events: EventReader, headers: Mapping[str, str]) -> httpx2.Response:
    """Reopen a request's stream. Raises a plain `Fault`, since a failure here leaves the outcome unknown."""
    for _ in range(_TRIES_TO_RESUME):
        await trio.sleep(max(events.retry, _SHORTEST_PAUSE))
        try:
            response = await client.send("GET", client.url, {**headers, **events.headers})
            return await _checked_stream(response)
        except Fault as fault:
            cause = fault.cause
    raise Fault(f"its stream ended, and could not be resumed: {cause}")


class SseStream:
    """HTTP+SSE: the stream first names the endpoint to post to, and then carries all that the server says."""

    def __init__(self, client: ServerClient, on_event: Callable[[str, bytes], None]) -> None:
        self._client, self._on_event = client, on_event
        self._endpoint: httpx2.URL | None = None
        self._named = trio.Event()

    async def endpoint(self) -> httpx2.URL:
        await self._named.wait()
        assert self._endpoint
        return self._endpoint

    async def follow(self) -> Fault:
        """Returns why the stream ended."""
        client, events = self._client, EventReader(self._take)
        try:
            response = await _checked_stream(await client.send("GET", client.url, events.headers))
            async with aclosing(response):
                error = await events.read(response)
        except Fault as fault:
            return fault
        if self._endpoint:
            return network_fault(error, client.url) if error else Fault("the server closed the event stream")
        if error:
            return Fault(f"the event stream broke before it named an endpoint: {str(error) or repr(error)}")
        return Fault("the event stream ended before it named an endpoint")

    def _take(self, kind: str, data: bytes) -> None:
        if self._endpoint:
            self._on_event(kind, data)
        elif kind == "endpoint":
            self._endpoint = _on_same_origin(self._client.url, data.decode())
            self._named.set()


async def _checked_stream(response: httpx2.Response) -> httpx2.Response:
    if is_event_stream(response):
        return response
    await response.aclose()
    raise Fault("the answer is no event stream") if response.is_success else status_fault(response)


def _on_same_origin(url: httpx2.URL, named: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        endpoint = url.join(named)
        if (endpoint.scheme, endpoint.netloc) != (url.scheme, url.netloc):
            raise Fault("the server named an endpoint on another origin, which is not followed")
        return endpoint
    raise Fault("the server named an endpoint that is no URL")
