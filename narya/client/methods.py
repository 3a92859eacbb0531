"""What the blocking and the asynchronous client share: their methods, and HTTP without the I/O."""

import json
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload
from urllib.parse import quote, urlencode

import attrs

from narya import operations
from narya._util.text import camel_case
from narya.errors import NaryaError, NoHostError, Problem, invalid_request
from narya.home import Home, HomeLike
from narya.model import CallStatus, JsonObject, Page, ToolCall
from narya.operations import Operation
from narya.version import VERSION, other_version
from narya.wire.codec import MalformedError, Raw, decode, encode
from narya.wire.lines import LineSplitter

if TYPE_CHECKING:
    from narya.client.asynchronous import AsyncClient
    from narya.client.blocking import Client

P = ParamSpec("P")
R = TypeVar("R")

RECONNECT_PAUSE = 0.25

_PROBLEMS = {problem.code: problem for problem in Problem}


class Method(Generic[P, R]):
    """An operation as a method: plain on `Client`, and a coroutine on `AsyncClient`."""

    def __init__(self, operation: Callable[P, Operation[R]]) -> None:
        self._operation = operation
        self.__doc__ = operation.__doc__

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, Awaitable[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        @wraps(self._operation, updated=())
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client.send(self._operation(*args, **kwargs))

        return self if client is None else method


class EveryItem(Generic[P, R]):
    """A paged operation as an iterator over the items of all its pages: asynchronous on `AsyncClient`."""

    def __init__(self, operation: Callable[P, Operation[Page[R]]]) -> None:
        self._operation = operation

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, Iterator[R]]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, AsyncIterator[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else lambda **query: client.items(self._operation(**query))  # type: ignore[call-arg]


class BaseClient:
    host = Method(operations.GetHost)
    tool_servers = Method(operations.ListToolServers)
    tool_server = Method(operations.GetToolServer)
    logs = Method(operations.ListLogLines)
    restart = Method(operations.RestartToolServer)
    config = Method(operations.GetConfig)
    reload_config = Method(operations.ReloadConfig)
    start_sign_in = Method(operations.StartSignIn)
    sign_in = Method(operations.GetSignIn)
    finish_sign_in = Method(operations.FinishSignIn)
    sign_out = Method(operations.SignOut)
    tools = Method(operations.ListTools)
    query_tools = Method(operations.QueryTools)
    catalogue = Method(operations.GetCatalogue)
    submit_call = Method(operations.SubmitToolCall)
    tool_call = Method(operations.GetToolCall)
    cancel_call = Method(operations.CancelToolCall)
    records = Method(operations.ListRecords)
    permissions = Method(operations.ListPermissions)
    decide = Method(operations.DecidePermission)
    all_tools = EveryItem(operations.ListTools)
    all_records = EveryItem(operations.ListRecords)
    all_permissions = EveryItem(operations.ListPermissions)
    openapi = Method(operations.GetOpenApi)

    def __init__(self, home: HomeLike | None = None) -> None:
        """A client of the host in `home`, which is by default the user's. It holds no connection open."""
        self.home = Home(home)
        # Whoever owns the home could be listening on its socket.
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
    """The method, the target and the body."""
    target, others = operation.path, {}
    for name, value in attrs.asdict(operation, recurse=False).items():
        if f"{{{name}}}" in operation.path:
            if not value:
                raise invalid_request({name: "cannot be empty"})
            target = target.replace(f"{{{name}}}", quote(value, safe="", errors="replace"))
        elif value is not None:
            others[camel_case(name)] = value.isoformat() if isinstance(value, datetime) else value
    if operation.http_method == "POST":
        return "POST", target, encode({name: _as_json(value) for name, value in others.items()})
    return "GET", f"{target}?{urlencode(others, errors='replace')}" if others else target, None


def _as_json(value: Any) -> Raw:
    if isinstance(value, Raw):
        return value
    # The codec would turn a caller's NaN into null, where the host should refuse it.
    text = json.dumps(value, ensure_ascii=False, default=lambda other: decode(encode(other)))
    return Raw(text.encode(errors="backslashreplace"))


def next_page(operation: Any, cursor: str | None) -> Any:
    return cursor and attrs.evolve(operation, cursor=cursor)


class EventReader:
    """Follows a stream line by line, and knows where to resume it."""

    def __init__(self, operation: operations.StreamEvents) -> None:
        self.operation = operation
        self.has_begun = False
        self._lines = LineSplitter()

    def begin(self, began_after: str) -> None:
        self.has_begun, self._lines = True, LineSplitter()
        self.operation = attrs.evolve(self.operation, last_event_id=began_after)

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The body of each event that `chunk` completes."""
        for line in self._lines.feed(chunk):
            if line.startswith(b"data: "):
                body = line.removeprefix(b"data: ")
                self.operation = attrs.evolve(self.operation, last_event_id=decode(body)["id"])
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
    # Commands print bodies as they are, and need not wait for cattrs to load.
    from narya.model.conversion import converter

    result: R = converter.structure(decode(body), operation.returns)
    return result


def result_of(call: ToolCall) -> JsonObject | None:
    """None while the call is pending."""
    if call.error:
        raise as_exception(call.error.code, call.error.message)
    if call.status is CallStatus.CANCELLED:
        raise NaryaError(Problem.OUTCOME_UNKNOWN, "The call was cancelled by another client.")
    return call.result
