"""Carrying a server's messages through the SDK unread.

Its parser turns NaN into null, refuses lone surrogates and batches, and knows nothing of our limits. So it is
shown a wrapper that holds the message as text, and our own codec reads that on the other side.
"""

from collections.abc import AsyncIterator

import httpx2
from mcp.shared._per_request_error import PerRequestError
from mcp_types import JSONRPCError, JSONRPCMessage, JSONRPCNotification

from narya import limits
from narya.toolservers.faults import Fault
from narya.wire import protocol
from narya.wire.codec import MalformedError, TooDeepError, decode_messages, on_one_line

_WRAPPER = "narya/wrapped"


class RequestFailedError(PerRequestError):
    """Carries a fault through the SDK, which then fails one request and stays open."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.cause)
        self.fault = fault


def for_the_sdk(response: httpx2.Response) -> httpx2.Response:
    """The same response, bounded in size once decompressed, and with its messages wrapped."""
    outdated = ("content-encoding", "content-length")
    return httpx2.Response(
        response.status_code,
        headers=[
            (name, value) for name, value in response.headers.raw if name.decode().lower() not in outdated
        ],
        stream=_Body(response),
        request=response.request,
        extensions=response.extensions,
    )


def unwrap(received: JSONRPCMessage) -> bytes | None:
    """What the server wrote, or None if this is no wrapper."""
    text = None
    if isinstance(received, JSONRPCError) and received.error.message == _WRAPPER:
        text = received.error.data
    elif isinstance(received, JSONRPCNotification) and received.method == _WRAPPER:
        text = (received.params or {}).get("text")
    return on_one_line(text.encode()) if isinstance(text, str) else None


def _wrap(text: str) -> bytes:
    try:
        replies = [message.id for message in decode_messages(text.encode()) if message.method is None]
    except TooDeepError as error:
        replies = [error.message.id if error.message and error.message.method is None else None]
    except MalformedError:
        return on_one_line(text.encode())
    if replies:
        # Unlike a result, an error may have a null id, and the SDK then supplies that of the request.
        return protocol.error_reply(replies[0], {"code": 0, "message": _WRAPPER, "data": text})
    return protocol.notification(_WRAPPER, {"text": text})


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        response = self._response
        if response.is_error:
            yield await self._whole()
        elif "text/event-stream" not in response.headers.get("content-type", "").lower():
            yield _wrap((await self._whole()).decode(errors="replace"))
        else:
            try:
                async for event in httpx2.EventSource(response, max_event_size=limits.MESSAGE_BYTES):
                    yield _rewritten(event)
            except httpx2.SSEError:
                # The SDK would resume a POST's stream after any other error, and hides this one on a GET.
                if response.request.method == "POST":
                    raise httpx2.SSEError(limits.MESSAGE_TOO_LARGE) from None
                raise RequestFailedError(Fault(limits.MESSAGE_TOO_LARGE)) from None

    async def aclose(self) -> None:
        await self._response.aclose()

    async def _whole(self) -> bytes:
        body = bytearray()
        async for chunk in self._response.aiter_bytes():
            body += chunk
            if len(body) > limits.MESSAGE_BYTES:
                raise RequestFailedError(Fault(limits.MESSAGE_TOO_LARGE))
        return bytes(body)


def _rewritten(event: httpx2.ServerSentEvent) -> bytes:
    head = f"event: {event.event}\nid: {event.id}\n"
    if event.retry is not None:
        head += f"retry: {event.retry}\n"
    data = _wrap(event.data) if event.event == "message" else on_one_line(event.data.encode())
    return b"%bdata: %b\n\n" % (head.encode(), data)
