"""Reading a response, whole or as events. The size limit counts bytes after decompression."""

import re
from collections.abc import Callable

import httpx2

from narya._util import limits
from narya.toolservers.protocol.faults import Fault

_FIT_FOR_A_HEADER = re.compile(r"[!-~]+( +[!-~]+)*")
_LONGEST_RETRY = 3600


async def read_whole(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limits.MESSAGE_BYTES:
            raise Fault(limits.MESSAGE_TOO_LARGE)
    return bytes(body)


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
