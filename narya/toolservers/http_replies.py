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


async def bound_unless_success(response: httpx2.Response) -> None:
    """A response hook. The SDK and httpx2 read to the end of a redirect or a refusal before they go on."""
    if not response.is_success:
        arriving = httpx2.Response(
            response.status_code, headers=response.headers, stream=response.stream, request=response.request
        )
        response.stream = httpx2.ByteStream(await _whole(arriving))
        response.headers.pop("content-encoding", None)


def for_the_sdk(response: httpx2.Response, *, is_sse_transport: bool = False) -> httpx2.Response:
    """The same response, bounded in size once decompressed, and with its messages wrapped."""
    outdated = ("content-encoding", "content-length")
    return httpx2.Response(
        response.status_code,
        headers=[
            (name, value) for name, value in response.headers.raw if name.decode().lower() not in outdated
        ],
        stream=_Body(response, is_sse_transport),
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


def wrap_reply(text: str) -> bytes:
    """Empty if the text holds no reply."""
    return _wrap(text, only_reply=True)


def _wrap(text: str, *, only_reply: bool = False) -> bytes:
    """Empty if the text is not JSON-RPC. The SDK skips an event with empty data."""
    try:
        replies = [message.id for message in decode_messages(text.encode()) if message.method is None]
    except TooDeepError as error:
        replies = [error.message.id if error.message and error.message.method is None else None]
    except MalformedError:
        return b""
    if replies:
        # Unlike a result, an error may have a null id, and the SDK then supplies that of the request.
        return protocol.error_reply(replies[0], {"code": 0, "message": _WRAPPER, "data": text})
    return b"" if only_reply else protocol.notification(_WRAPPER, {"text": text})


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, is_sse_transport: bool) -> None:
        self._response = response
        self._awaits_endpoint = is_sse_transport and response.request.method == "GET"
        self._owes_reply = response.request.method == "POST" and not is_sse_transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        response = self._response
        if response.is_error:
            yield await _whole(response)
        elif "text/event-stream" not in response.headers.get("content-type", "").lower():
            reply = wrap_reply((await _whole(response)).decode(errors="replace"))
            if self._owes_reply and not reply:
                raise RequestFailedError(Fault("the server's answer holds no reply"))
            yield reply
        else:
            # Until an HTTP+SSE stream has named its endpoint, the SDK hangs on all but an `SSEError`.
            try:
                async for event in httpx2.EventSource(response, max_event_size=limits.MESSAGE_BYTES):
                    if self._awaits_endpoint and event.event == "endpoint":
                        _check_endpoint(response.request.url, event.data)
                        self._awaits_endpoint = False
                    if not self._awaits_endpoint:
                        yield _rewritten(event)
                if not self._awaits_endpoint:
                    return
                cause = "the event stream ended before it named an endpoint"
            except Fault as fault:
                cause = fault.cause
            except httpx2.SSEError:
                cause = limits.MESSAGE_TOO_LARGE
            except httpx2.RequestError as error:
                if not self._awaits_endpoint:
                    raise
                how = str(error) or type(error).__name__
                cause = f"the event stream broke before it named an endpoint: {how}"
            # After any other error, the SDK resumes a POST's stream. It hides this one on any other GET.
            if response.request.method == "POST" or self._awaits_endpoint:
                raise httpx2.SSEError(cause)
            raise RequestFailedError(Fault(cause))

    async def aclose(self) -> None:
        await self._response.aclose()


def _check_endpoint(url: httpx2.URL, named: str) -> None:
    try:
        endpoint = url.join(named)
    except (httpx2.InvalidURL, ValueError):
        raise Fault("the server named an endpoint that is no URL") from None
    if (endpoint.scheme, endpoint.netloc) != (url.scheme, url.netloc):
        raise Fault("the server named an endpoint on another origin, which is not followed")


async def _whole(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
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
