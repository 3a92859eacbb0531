"""What the blocking and the asynchronous client share: HTTP without the I/O."""

import json
import warnings
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, get_args
from urllib.parse import quote, urlencode

import attrs
from msgspec import UNSET

from narya._util.text import camel_case
from narya.errors import NaryaError, NoHostError, Problem, invalid_request
from narya.home import Home, HomeLike
from narya.model.common import JsonObject
from narya.operations.common import Operation
from narya.version import VERSION, other_version
from narya.wire.codec import MalformedError, Raw, decode, encode
from narya.wire.lines import LineSplitter

if TYPE_CHECKING:
    from narya.model import Record, ToolCall, Turn
    from narya.operations import StreamEvents

R = TypeVar("R")

RECONNECT_PAUSE = 0.25

_PROBLEMS = {problem.code: problem for problem in Problem}


class BaseClient:
    def __init__(self, home: HomeLike | None = None) -> None:
        """A client of the host in `home`, which is by default the user's. It holds no connection open."""
        self.home = Home(home)
        # Refuse another user's home, since that user could be the one who listens on its socket.
        self.home.check()

    def on_other_version(self, version: str) -> None:
        warnings.warn(other_version(version, VERSION), stacklevel=2)

    def _check_version(self, version: str | None) -> None:
        if version not in (None, VERSION):
            self.on_other_version(str(version))

    def _no_host(self) -> NoHostError:
        return NoHostError(f"No host is running in {self.home.path}. Start one with: narya start")

    def _host_lost(self) -> NoHostError:
        return NoHostError(
            f"The host in {self.home.path} went away before it answered. See {self.home.host_log}"
        )


def as_http(operation: Operation[Any]) -> tuple[str, str, bytes | None]:
    """The HTTP method, the request target and the body that ask for an operation."""
    target, others = operation.path, {}
    for field in attrs.fields(type(operation)):
        name, value = field.name, getattr(operation, field.name)
        if f"{{{name}}}" in operation.path:
            if not value:
                raise invalid_request({name: "cannot be empty"})
            target = target.replace(f"{{{name}}}", quote(value, safe="", errors="replace"))
        # None is sent only in a PATCH, where it clears a field.
        elif value is not UNSET and (value is not None or field.default is UNSET):
            plain = _converter().unstructure(value) if _has_model(field.type) else value
            others[camel_case(name)] = plain.isoformat() if isinstance(plain, datetime) else plain
    if operation.has_body:
        return operation.http_method, target, encode({name: _as_json(each) for name, each in others.items()})
    query = urlencode(others, doseq=True, errors="replace")
    return operation.http_method, f"{target}?{query}" if query else target, None


def _has_model(kind: Any) -> bool:
    return attrs.has(kind) or any(map(_has_model, get_args(kind)))


def _converter() -> Any:
    # Imported late, so that a command that deals in plain JSON need not wait for cattrs to load.
    from narya.model.conversion import converter

    return converter


def _as_json(value: Any) -> Raw:
    if isinstance(value, Raw):
        return value
    # `json` writes a NaN as it is, so that the host refuses it. Our codec would silently send null.
    text = json.dumps(value, ensure_ascii=False, default=lambda other: decode(encode(other)))
    return Raw(text.encode(errors="backslashreplace"))


def next_page(operation: Any, cursor: str | None) -> Any:
    return cursor and operation.replace(cursor=cursor)


class EventReader:
    """Follows a stream line by line, and knows where to resume it."""

    def __init__(self, operation: "StreamEvents") -> None:
        self.operation = operation
        self.has_begun = False
        self._lines = LineSplitter()

    def begin(self, began_after: str) -> None:
        self.has_begun, self._lines = True, LineSplitter()
        self.operation = self.operation.replace(last_event_id=began_after)

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The body of each event that `chunk` completes."""
        for line in self._lines.feed(chunk):
            if line.startswith(b"data: "):
                body = line.removeprefix(b"data: ")
                self.operation = self.operation.replace(last_event_id=decode(body)["id"])
                yield body


def checked(status: int, body: bytes) -> bytes:
    if status < 400:
        return body
    try:
        envelope = decode(body)
    except MalformedError:
        envelope = {"code": None, "message": f"The host answered with HTTP status {status}."}
    raise as_exception(envelope["code"], envelope["message"], envelope.get("fields"))


def as_exception(code: str, message: str, fields: dict[str, str] | None = None) -> NaryaError:
    return NaryaError(_PROBLEMS.get(code, Problem.INTERNAL), message, fields)


def structured(operation: Operation[R], body: bytes) -> R:
    result: R = _converter().structure(decode(body), operation.returns())
    return result


def result_of(call: "ToolCall") -> JsonObject | None:
    """A call's result, or None while it is pending. Raises if it failed or was cancelled."""
    if call.error:
        raise as_exception(call.error.code, call.error.message)
    if call.status == "cancelled":
        raise NaryaError(Problem.OUTCOME_UNKNOWN, "The call was cancelled by another client.")
    return call.result


def had_ended(turn: "Turn", before: "Record") -> bool:
    """A key that is sent again may name a turn that has no events left to come."""
    return turn.finished_at is not None and turn.finished_at <= before.time
