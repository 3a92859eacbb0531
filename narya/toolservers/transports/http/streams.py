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
            return await _open_stream(client, {**headers, **events.headers})
        except Fault as fault:
            cause = fault.cause
    raise Fault(f"its stream ended, and could not be resumed: {cause}")


async def follow_sse(
    client: ServerClient, on_endpoint: Callable[[httpx2.URL], None], on_event: Callable[[str, bytes], None]
) -> Fault:
    """Read the HTTP+SSE stream: first the endpoint to post to, then every message. Returns why it ended."""
    endpoint = None

    def dispatch(kind: str, data: bytes) -> None:
        nonlocal endpoint
        if endpoint:
            on_event(kind, data)
        elif kind == "endpoint":
            on_endpoint(endpoint := _on_same_origin(client.url, data.decode()))

    events = EventReader(dispatch)
    try:
        async with aclosing(await _open_stream(client, events.headers)) as response:
            error = await events.read(response)
    except Fault as fault:
        return fault
    if endpoint:
        return network_fault(error, client.url) if error else Fault("the server closed the event stream")
    if error:
        return Fault(f"the event stream broke before it named an endpoint: {str(error) or repr(error)}")
    return Fault("the event stream ended before it named an endpoint")


async def _open_stream(client: ServerClient, headers: Mapping[str, str]) -> httpx2.Response:
    response = await client.send("GET", client.url, headers)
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
