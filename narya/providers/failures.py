"""What a failed attempt means: whether it may pass, how long to wait, and whether the window overflowed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from narya.providers.json_text import count_at, dig

_LONGEST_TEXT = 4000
_A_YEAR = 365 * 24 * 3600
_PASSING_STATUSES = (408, 409, 429)
# The model wrote a call that the provider could not parse, and another attempt may do better.
_BAD_GENERATION = "tool_use_failed"
_OUT_OF_FUNDS = re.compile(
    r"insufficient_quota|credit.balance|spend.?limit|spending limit|usage_limit_reached|usage_not_included"
    r"|billing_(error|hard_limit|not_active)|insufficient.(balance|credits)|PerDay",
    re.IGNORECASE,
)
# Within a stream there is no HTTP status, so these stand in for it.
_STATUS_OF_KINDS = {
    401: re.compile(r"authentication|invalid_api_key|unauthenticated", re.IGNORECASE),
    429: re.compile(r"rate.?limit|resource_exhausted|slow_down", re.IGNORECASE),
    400: re.compile(
        r"invalid|policy|filter|not_found|permission|too_large|context_|unsupported|image|residency",
        re.IGNORECASE,
    ),
}
_OVERFLOW = re.compile(
    r"prompt is too long|input is too long|context_length_exceeded|exceeds? the (available )?context"
    r"|input token count.{0,40}exceeds the maximum|maximum (context|prompt) length|exceed context limit"
    r"|reduce the length of the messages|too large for model with|greater than the context length"
    r"|exceed_context_size_error|context (window|length|size).{0,20}exceed|exceeded model token limit",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:\d (?:tokens )?> |(?:context|prompt) (?:length|window) (?:is|of) |tokens allowed \(?|model with "
    r"|context size \(|token limit: )(\d[\d,]{2,10})"
)
_BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|(incorrect|invalid) api.key", re.IGNORECASE)


class AttemptError(Exception):
    """One attempt failed. `text` is not masked yet, and `kinds` are the provider's codes for the error."""

    def __init__(
        self,
        text: str,
        *,
        is_passing: bool = False,
        status: int = 0,
        kinds: str = "",
        wait: float | None = None,
    ) -> None:
        super().__init__()
        self.text = text[:_LONGEST_TEXT]
        self.is_passing, self.status, self.kinds, self.wait = is_passing, status, kinds, wait
        self.is_overflow = False
        self.window: int | None = None

    @property
    def rejects_key(self) -> bool:
        return self.status == 401 or (self.status in (400, 403) and bool(_BAD_KEY.search(self.text)))


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> AttemptError:
    text = body.decode(errors="replace").strip()
    if 300 <= status < 400:
        return AttemptError(f"HTTP {status}: it redirects, and a key follows no redirect. Check its url.")
    try:
        error = json.loads(text)
    except (ValueError, RecursionError):
        error = describe_page(text) if text.startswith("<") else text
    failure = from_error(error[0] if isinstance(error, list) and error else error, status)
    # Cerebras says no more than this of an overflow.
    failure.is_overflow |= status in (400, 413) and not text
    if (verdict := headers.get("x-should-retry")) in ("true", "false"):
        failure.is_passing = verdict == "true"
    if (wait := _retry_after(headers)) is not None:
        failure.wait = wait
    return failure


def from_error(body: Any, http_status: int = 0) -> AttemptError:
    """From the JSON of an error, in a response of its own or, with no status, inside a stream."""
    error = dig(body, "error") or body
    said = dig(error, "message") or dig(error, "detail") or error or "no reason given"
    words = said if isinstance(said, str) else json.dumps(said)
    if upstream := dig(error, "metadata", "raw"):
        words += f": {upstream}"
    words = words[:_LONGEST_TEXT]
    codes = (dig(error, key) for key in ("type", "code", "status", "param"))
    kinds = " ".join(code for code in codes if isinstance(code, str))[:_LONGEST_TEXT]
    details = str(dig(error, "details") or "")[:_LONGEST_TEXT]
    status = http_status or _status_within(error, kinds)
    is_passing = status in _PASSING_STATUSES or status >= 500 or _BAD_GENERATION in kinds
    delay = re.search(r"retryDelay': '(\d{1,9}(?:\.\d+)?)s", details)
    failure = AttemptError(
        f"HTTP {http_status}: {words}" if http_status else words,
        is_passing=is_passing and not _OUT_OF_FUNDS.search(f"{kinds} {words} {details}"),
        status=status,
        kinds=kinds,
        wait=min(float(delay[1]), _A_YEAR) if delay else None,
    )
    if status != 429 and _OVERFLOW.search(f"{kinds} {words}"):
        told = _WINDOW.search(words)
        failure.is_overflow, failure.is_passing = True, False
        failure.window = count_at(error, "n_ctx") or (int(told[1].replace(",", "")) if told else None)
    return failure


def describe_page(html: str) -> str:
    title = re.search(r"<title>([^<]{1,200})<", html, re.IGNORECASE)
    named = f' ("{title[1].strip()}")' if title else ""
    return f"it sent an HTML page{named}, not a model's reply. Check its url."


def _status_within(error: Any, kinds: str) -> int:
    for key in ("code", "status_code"):
        if 400 <= (status := count_at(error, key)) < 600:
            return status
    return next((status for status, pattern in _STATUS_OF_KINDS.items() if pattern.search(kinds)), 500)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return min(float(headers[name]) * unit, _A_YEAR)
    with suppress(ValueError, TypeError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", "")) - datetime.now(UTC)
        return min(max(until.total_seconds(), 0), _A_YEAR)
    return None
