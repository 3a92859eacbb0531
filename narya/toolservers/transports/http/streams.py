"""A server's event streams: that of one request, the single one of HTTP+SSE, and that of notices."""

import re
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress

import httpx2
import trio

from narya._util import limits
from narya.home.logs import LogFile
from narya.toolservers.protocol.connection import Connection
from narya.toolservers.protocol.faults import Declined, Fault, Rejected, StaleSession, Throttled
from narya.toolservers.transports.http.client import ServerClient
from narya.toolservers.transports.http.faults import network_fault, status_fault

_FIT_FOR_A_HEADER = re.compile(r"[!-~]+( +[!-~]+)*")
_LONGEST_RETRY = 3600
_TRIES_TO_RESUME = 2
# A server that says `retry: 0` and closes each stream must not keep us spinning.
_SHORTEST_RETRY = 0.05
# A 409 comes from a server that has not yet noticed that the last stream broke. A 501 is permanent.
_OUTAGES = {None, 408, 409, *range(500, 600)} - {501}
_SHORTEST_PAUSE = 1
_PAUSE_IN_AN_OUTAGE = 5
_LONGEST_PAUSE = 60


def is_event_stream(response: httpx2.Response) -> bool:
    media_type = response.headers.get("content-type", "").partition(";")[0]
    return response.is_success and media_type.strip().lower() == "text/event-stream"


class EventReader:
    """Reads one stream of events over as many responses as it takes, and keeps what resuming it needs."""

    def __init__(self, on_event: Callable[[str, bytes], None]) -> None:
        self._on_event = on_event
        self.count = 0
        self.last_id = ""
        # The seconds that the server wants us to wait before resuming.
        self.retry = 1.0

    @property
    def headers(self) -> dict[str, str]:
        return {"accept": "text/event-stream", "cache-control": "no-store"} | (
            {"last-event-id": self.last_id} if self.last_id else {}
        )

    async def read(self, response: httpx2.Response) -> httpx2.RequestError | None:
        """Returns the error if the connection broke. Raises `Fault` for an event that is too large."""
        try:
            async for event in httpx2.EventSource(response, max_event_size=limits.MESSAGE_BYTES):
                self.count += 1
                if _FIT_FOR_A_HEADER.fullmatch(event.id):
                    self.last_id = event.id
                if event.retry is not None:
                    self.retry = min(max(event.retry, 0), _LONGEST_RETRY * 1000) / 1000
                if event.data:
                    self._on_event(event.event, event.data.encode(errors="replace"))
        except httpx2.SSEError:
            # Resuming would only bring the same event again.
            self.last_id = ""
            raise Fault(limits.MESSAGE_TOO_LARGE) from None
        except httpx2.RequestError as error:
            return error
        return None


async def resume(client: ServerClient, events: EventReader, headers: Mapping[str, str]) -> httpx2.Response:
    """Reopen a request's stream. Raises a plain `Fault`, since a failure here leaves the outcome unknown."""
    for _ in range(_TRIES_TO_RESUME):
        await trio.sleep(max(events.retry, _SHORTEST_RETRY))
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
    try:
        response = await client.send("GET", client.url, headers)
    except (Rejected, Declined) as fault:
        # The sign-in may yet succeed, so this is no sign that the server has no such stream.
        raise Fault(fault.cause) from fault
    if is_event_stream(response):
        return response
    await response.aclose()
    if response.is_success:
        raise Fault("the answer is no event stream", http_status=response.status_code)
    raise status_fault(response)


def _on_same_origin(url: httpx2.URL, named: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        endpoint = url.join(named)
        if (endpoint.scheme, endpoint.netloc) != (url.scheme, url.netloc):
            raise Fault("the server named an endpoint on another origin, which is not followed")
        return endpoint
    raise Fault("the server named an endpoint that is no URL")


async def follow_notices(
    client: ServerClient,
    events: EventReader,
    headers: Mapping[str, str],
    connection: Connection,
    log: LogFile,
) -> None:
    """Keep open the GET stream on which an older server sends what belongs to no request, if it has one."""
    had_gap = not client.proved_concurrent.is_set()
    await client.proved_concurrent.wait()
    has_opened, backoff = False, _SHORTEST_PAUSE
    while True:
        is_open, pause = False, None
        try:
            async with aclosing(await _open_stream(client, {**headers, **events.headers})) as response:
                has_opened = is_open = True
                if had_gap:
                    connection.gap_ended.set()
                began, count = trio.current_time(), events.count
                await events.read(response)
            if events.count > count or trio.current_time() - began >= _PAUSE_IN_AN_OUTAGE:
                backoff, pause = _SHORTEST_PAUSE, max(events.retry, _SHORTEST_PAUSE)
        except Throttled as fault:
            pause = max(fault.seconds, _PAUSE_IN_AN_OUTAGE)
        except Fault as fault:
            if not is_open and fault.http_status in _OUTAGES and not isinstance(fault, StaleSession):
                # With a 500 from the start, the server may simply have no handler for a GET.
                pause = _PAUSE_IN_AN_OUTAGE if has_opened or fault.http_status != 500 else None
            elif has_opened:
                # The server may be refusing only the event that we asked to resume from.
                events.last_id = ""
                log.write(f"[narya] lost the stream of notices, and will open it again: {fault.cause}\n")
            else:
                return
        if pause is None:
            pause, backoff = backoff, min(backoff * 2, _LONGEST_PAUSE)
        had_gap = True
        await trio.sleep(pause)
