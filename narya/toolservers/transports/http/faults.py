"""What a network error or an HTTP status says about whether a request ran."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from narya._util.text import one_line
from narya.toolservers.protocol.faults import Fault, NotRun, Rejected, StaleSession, Throttled
from narya.wire.codec import MalformedError, decode
from narya.wire.connections import cause_of
from narya.wire.headers import SESSION
from narya.wire.protocol import as_object

_DEFAULT_RETRY_AFTER = 30
_LONGEST_RETRY_AFTER = 3600
# The specification says 404. Servers that follow the SDKs' examples say 400, in these words.
_NO_SUCH_SESSION = re.compile(
    r"(bad request: )?((no valid|invalid( or missing| or expired)?|unknown) session[ -]?id( provided)?"
    r"|no transport found for sessionid|session not found|server not initialized)\.?",
    re.IGNORECASE,
)


def network_fault(error: Exception, url: httpx2.URL) -> Fault:
    text = cause_of(error) or type(error).__name__
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return NotRun(f"cannot reach {url.netloc.decode()}: {text}")
    return Fault(f"the connection broke: {text}")


def status_fault(response: httpx2.Response) -> Fault:
    """The fault for a failed response, whose body has been read."""
    status, explanation = response.status_code, _explanation(response)
    cause = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if response.has_redirect_location:
        # A password or a query may hold a secret.
        target = re.sub(r"(?<=//)[^/]*@|[?#].*", "", response.headers["location"])
        cause += f" to {one_line(target, 200)}, which is not followed"
    elif explanation:
        cause += f": {explanation}"
    if status == 429:
        return Throttled(cause, _retry_after(response.headers.get("retry-after", "")))
    if status == 401:
        return Rejected(cause, http_status=status)
    sent = response.request
    in_session = SESSION in sent.headers or (sent.method == "POST" and b"session" in sent.url.query)
    if in_session and (status == 404 or (status == 400 and _NO_SUCH_SESSION.fullmatch(explanation))):
        return StaleSession(f"the session expired ({cause})")
    return Fault(cause, http_status=status)


def json_body(response: httpx2.Response) -> dict[str, Any]:
    with suppress(MalformedError):
        return as_object(decode(response.content))
    return {}


def _explanation(response: httpx2.Response) -> str:
    body = json_body(response)
    said = as_object(body.get("error")).get("message") or body.get("error_description")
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
