"""The GET stream on which an older streamable HTTP server says what belongs to no request.

The SDK opens it only with a session id, gives it up after two errors, and tells nobody of either.
"""

import re
from collections.abc import Callable, Mapping

import httpx2
import trio
from mcp.shared._httpx_utils import sse_within_origin

from narya import limits
from narya.toolservers.faults import Throttled
from narya.toolservers.http_client import ServerClient, status_fault
from narya.toolservers.http_replies import RequestFailedError

# 409 is from a server that has not yet noticed the cut. 501 is for good.
_PASSING_REFUSALS = {408, 409, 429, *range(500, 600)} - {501}
_FIT_FOR_A_HEADER = re.compile(r"[!-~]+( +[!-~]+)*")
_SHORTEST_PAUSE = 1
_PAUSE_IN_AN_OUTAGE = 5
_LONGEST_PAUSE = 60
_LONGEST_PAUSE_ON_REQUEST = 3600


class NoticeStream:
    def __init__(
        self, on_gap_ended: Callable[[], None], on_event: Callable[[str], None], log: Callable[[str], None]
    ) -> None:
        self._on_gap_ended, self._on_event, self._log = on_gap_ended, on_event, log
        self._last_id = ""
        self._asked_pause: float = _SHORTEST_PAUSE
        self._backoff = _SHORTEST_PAUSE
        self._has_opened = self._had_gap = False

    async def follow(self, client: ServerClient, url: str, headers: Mapping[str, str]) -> None:
        """Returns only if the server has no such stream."""
        pause: float | None
        while True:
            resumed = {"last-event-id": self._last_id} if self._last_id else {}
            try:
                async with sse_within_origin(
                    client, url, headers={**headers, **resumed}, max_event_size=limits.MESSAGE_BYTES
                ) as events:
                    is_stream = "text/event-stream" in events.response.headers.get("content-type", "").lower()
                    if is_stream and events.response.is_success:
                        pause = await self._read(events)
                    else:
                        pause = self._refused(events.response)
            except httpx2.RequestError:
                pause = _PAUSE_IN_AN_OUTAGE
            except RequestFailedError as error:
                pause = self._set_back(error.fault.cause)
            if pause is None:
                return
            self._had_gap = True
            await trio.sleep(pause)

    async def _read(self, events: httpx2.EventSource) -> float:
        self._has_opened = True
        if self._had_gap:
            self._on_gap_ended()
        began, was_empty = trio.current_time(), True
        try:
            async for event in events:
                was_empty = False
                if _FIT_FOR_A_HEADER.fullmatch(event.id):
                    self._last_id = event.id
                if event.retry is not None:
                    milliseconds = min(max(event.retry, 0), _LONGEST_PAUSE_ON_REQUEST * 1000)
                    self._asked_pause = max(milliseconds / 1000, _SHORTEST_PAUSE)
                if event.event == "message":
                    self._on_event(event.data)
        except httpx2.SSEError:
            # Resuming would only bring the same event again.
            self._last_id = ""
            return self._set_back(limits.MESSAGE_TOO_LARGE)
        except httpx2.RequestError:
            pass
        if was_empty and trio.current_time() - began < _PAUSE_IN_AN_OUTAGE:
            return self._set_back()
        self._backoff = _SHORTEST_PAUSE
        return self._asked_pause

    def _refused(self, response: httpx2.Response) -> float | None:
        fault = status_fault(response)
        if isinstance(fault, Throttled):
            return max(fault.seconds, _PAUSE_IN_AN_OUTAGE)
        if response.status_code == 500 and not self._has_opened:
            return self._set_back()  # It may simply have no handler for a GET.
        if response.status_code in _PASSING_REFUSALS:
            return _PAUSE_IN_AN_OUTAGE
        if not self._has_opened:
            return None
        # What it refuses may be the place to resume from.
        self._last_id = ""
        return self._set_back(fault.cause)

    def _set_back(self, cause: str | None = None) -> float:
        if cause and self._has_opened:
            self._log(f"[narya] lost the stream of notices, and will open it again: {cause}\n")
        pause, self._backoff = self._backoff, min(self._backoff * 2, _LONGEST_PAUSE)
        return pause
