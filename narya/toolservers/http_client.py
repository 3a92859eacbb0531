"""The HTTP client under the SDK's transports. It keeps what they lose: the status, and the cause.

The SDK dresses an HTTP error as a JSON-RPC error, which would read as proof of life.
"""

import re
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import httpx2
from attrs import frozen
from mcp.client.oauth import OAuthError

from narya.text import one_line
from narya.toolservers.faults import Fault, NotRun, Rejected, StaleSession, Throttled
from narya.toolservers.http_replies import RequestFailedError, bound_unless_success, for_the_sdk, wrap_reply
from narya.version import VERSION
from narya.wire import protocol
from narya.wire.codec import MalformedError, RequestId, decode

if TYPE_CHECKING:
    from narya.toolservers.signin.authorizer import Authorizer

_DEFAULT_RETRY_AFTER = 30
_LONGEST_RETRY_AFTER = 3600
_CONNECT_TIMEOUT = 30
# Common servers drop an idle connection at 5 s, and a call that meets that close has an unknown outcome.
_KEEP_ALIVE = 4
# The specification says 404. Servers that follow the SDKs' examples say 400, in these words.
_NO_SUCH_SESSION = re.compile(
    r"(bad request: )?((no valid|invalid( or missing| or expired)?|unknown) session[ -]?id( provided)?"
    r"|no transport found for sessionid|session not found|server not initialized)\.?",
    re.IGNORECASE,
)


@frozen
class Outgoing:
    body: bytes
    request_id: RequestId | None
    method: str | None = None
    detach: Callable[[httpx2.Request], None] | None = None
    """Takes the POST over, so that the SDK does not wait for it."""


OUTGOING: ContextVar[Outgoing] = ContextVar("outgoing")
"""The message being posted. The SDK posts each in the context of the task that handed it over."""


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def client_options() -> dict[str, Any]:
    return {"verify": _tls(), "headers": {"User-Agent": f"narya/{VERSION}"}}


class ServerClient(httpx2.AsyncClient):
    def __init__(self, headers: Mapping[str, str], authorizer: "Authorizer | None", *, is_sse: bool) -> None:
        self._authorizer, self._is_sse = authorizer, is_sse
        super().__init__(
            auth=authorizer.auth if authorizer else None,
            # Deadlines are the supervisor's business.
            timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE),
            event_hooks={"response": [bound_unless_success]},
            **client_options(),
        )
        self.headers.update(headers)

    def build_request(self, *args: Any, **kwargs: Any) -> httpx2.Request:
        """Post the bytes that we were given. The SDK sees only their envelope."""
        if kwargs.pop("json", None) is not None:
            kwargs["content"] = OUTGOING.get().body
            kwargs["headers"] = {**(kwargs.get("headers") or {}), "content-type": "application/json"}
        return super().build_request(*args, **kwargs)

    async def send(self, request: httpx2.Request, **kwargs: Any) -> httpx2.Response:
        is_post, is_streamed = request.method == "POST", kwargs.pop("stream", False)
        if is_post and (detach := OUTGOING.get().detach):
            detach(request)
            return httpx2.Response(202, request=request)
        # The stream of notices does not pass through the SDK.
        is_notices = request.method == "GET" and not self._is_sse and OUTGOING.get().request_id is None
        try:
            response = await super().send(request, stream=True, **kwargs)
            if not (is_notices or response.has_redirect_location):
                response = for_the_sdk(response, is_sse_transport=self._is_sse)
            if not is_streamed or (is_post and response.is_error):
                try:
                    await response.aread()
                finally:
                    await response.aclose()
        except OAuthError as error:
            assert self._authorizer
            raise RequestFailedError(await self._authorizer.fault(error)) from None
        except httpx2.RequestError as error:
            if not is_post:
                raise
            raise RequestFailedError(network_fault(error)) from None
        if is_post and response.is_error:
            # With HTTP+SSE, the SDK takes no reply from a POST.
            if not self._is_sse and _is_servers_reply(response) and (reply := wrap_reply(response.text)):
                return httpx2.Response(
                    200, headers={"content-type": "application/json"}, content=reply, request=request
                )
            raise RequestFailedError(status_fault(response, _explanation(response)))
        return response


def network_fault(error: httpx2.RequestError) -> Fault:
    cause: BaseException = error
    while (deeper := cause.__cause__ or cause.__context__) and isinstance(deeper, Exception):
        cause = deeper.exceptions[0] if isinstance(deeper, ExceptionGroup) else deeper
    text = "connection refused" if isinstance(cause, ConnectionRefusedError) else str(cause) or str(error)
    text = text or type(error).__name__
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return NotRun(f"cannot reach {error.request.url.netloc.decode()}: {text}")
    return Fault(f"the connection broke: {text}")


def status_fault(response: httpx2.Response, explanation: str = "") -> Fault:
    status = response.status_code
    cause = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if explanation:
        cause += f": {explanation}"
    if status == 429:
        return Throttled(cause, _retry_after(response.headers.get("retry-after", "")))
    if status == 401:
        return Rejected(cause, http_status=status)
    if _is_session_expired(response, explanation):
        return StaleSession(f"the session expired ({cause})")
    return Fault(cause, http_status=status)


def _is_session_expired(response: httpx2.Response, explanation: str) -> bool:
    sent, status = response.request, response.status_code
    in_session = "mcp-session-id" in sent.headers or (sent.method == "POST" and b"session" in sent.url.query)
    return in_session and (status == 404 or (status == 400 and bool(_NO_SUCH_SESSION.fullmatch(explanation))))


def _json_body(response: httpx2.Response) -> dict[str, Any]:
    with suppress(MalformedError):
        return protocol.as_object(decode(response.content))
    return {}


def _is_servers_reply(response: httpx2.Response) -> bool:
    """A modern server sends some JSON-RPC errors with status 400 or 404."""
    request_id = OUTGOING.get().request_id
    if request_id is None or response.status_code not in (400, 404):
        return False
    if _is_session_expired(response, _explanation(response)):
        return False
    body = _json_body(response)
    code = protocol.as_object(body.get("error")).get("code")
    is_modern_error = code in (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_REVISION)
    return is_modern_error or (code is not None and body.get("id") == request_id)


def _explanation(response: httpx2.Response) -> str:
    body = _json_body(response)
    said = protocol.as_object(body.get("error")).get("message") or body.get("error_description")
    if "text/plain" in response.headers.get("content-type", ""):
        said = response.text
    return one_line(said, 2000) if isinstance(said, str) else ""


def _retry_after(header: str) -> float:
    try:
        until = None if header.isdecimal() else parsedate_to_datetime(header).astimezone(UTC)
        seconds = (until - datetime.now(UTC)).total_seconds() if until else int(header)
    except ValueError:
        return _DEFAULT_RETRY_AFTER
    return min(max(seconds, 1), _LONGEST_RETRY_AFTER)
