"""The GET stream on which an older streamable HTTP server sends what belongs to no request."""

from collections.abc import Callable, Mapping
from contextlib import aclosing

import httpx2
import trio

from narya.toolservers.protocol.faults import Fault, Throttled
from narya.toolservers.transports.http.bodies import EventReader, is_event_stream
from narya.toolservers.transports.http.client import ServerClient
from narya.toolservers.transports.http.faults import status_fault

# A 409 comes from a server that has not yet noticed that the last stream broke. A 501 is permanent.
_TEMPORARY_REFUSALS = {408, 409, 429, *range(500, 600)} - {501}
_SHORTEST_PAUSE = 1
_PAUSE_IN_AN_OUTAGE = 5
_LONGEST_PAUSE = 60


class NoticeStream:
    def __init__(
        self, events: EventReader, on_gap_ended: Callable[[], None], log: Callable[[str], None]
    ) -> None:
        self._events, self._on_gap_ended, self._log = events, on_gap_ended, log
        self._backoff = _SHORTEST_PAUSE
        self._has_opened = self._had_gap = False

    async def follow(self, client: ServerClient, headers: Mapping[str, str]) -> None:
        """Returns only if the server has no such stream."""
        self._had_gap = not client.concurrency.proved.is_set()
        await client.concurrency.proved.wait()
        pause: float | None
        while True:
            try:
                response = await client.send("GET", client.url, {**headers, **self._events.headers})
            except Fault:
                pause = _PAUSE_IN_AN_OUTAGE
            else:
                async with aclosing(response):
                    pause = (
                        await self._read(response) if is_event_stream(response) else self._refused(response)
                    )
            if pause is None:
                return
            self._had_gap = True
            await trio.sleep(pause)

    async def _read(self, response: httpx2.Response) -> float:
        self._has_opened = True
        if self._had_gap:
            self._on_gap_ended()
        began, count = trio.current_time(), self._events.count
        try:
            await self._events.read(response)
        except Fault as fault:
            return self._back_off(fault.cause)
        if self._events.count == count and trio.current_time() - began < _PAUSE_IN_AN_OUTAGE:
            return self._back_off()
        self._backoff = _SHORTEST_PAUSE
        return max(self._events.retry, _SHORTEST_PAUSE)

    def _refused(self, response: httpx2.Response) -> float | None:
        fault = Fault("the answer is no event stream") if response.is_success else status_fault(response)
        if isinstance(fault, Throttled):
            return max(fault.seconds, _PAUSE_IN_AN_OUTAGE)
        if response.status_code == 500 and not self._has_opened:
            return self._back_off()  # The server may simply have no handler for a GET.
        if response.status_code in _TEMPORARY_REFUSALS:
            return _PAUSE_IN_AN_OUTAGE
        if not self._has_opened:
            return None
        # The server may be refusing only the event that we asked to resume from.
        self._events.last_id = ""
        return self._back_off(fault.cause)

    def _back_off(self, cause: str | None = None) -> float:
        if cause and self._has_opened:
            self._log(f"[narya] lost the stream of notices, and will open it again: {cause}\n")
        pause, self._backoff = self._backoff, min(self._backoff * 2, _LONGEST_PAUSE)
        return pause
