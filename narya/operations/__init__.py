"""Every operation of the API, described once for the host, both clients and the OpenAPI document.

An operation is a class whose fields are its parameters. A field named in the path goes there. The others
go in the query of a GET, and in the JSON body of a POST.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, cast

from attrs import frozen
from msgspec import Meta

from narya.errors import Problem
from narya.model import (
    Accepted,
    CatalogueCost,
    ConfigState,
    HostInfo,
    JsonObject,
    LogLine,
    Page,
    Permission,
    Record,
    SignIn,
    Tool,
    ToolCall,
    ToolServerDetail,
    ToolServerHealth,
    described,
    optional,
)

R = TypeVar("R")
C = TypeVar("C", bound="type[Operation[Any]]")

Limit = Annotated[int, Meta(ge=1, le=10_000)]
LONGEST_WAIT = 600
Wait = Annotated[float, Meta(ge=0, le=LONGEST_WAIT)]
Directory = Annotated[str, Meta(pattern="^/[^\\x00]*$", max_length=4096)]
_DIRECTORY = "Where the caller works, as an absolute path. It chooses among the instances of a server."
_ENVIRONMENT = "The caller's environment variables, for such an instance. They are not stored."
VERSION_HEADER = "Narya-Version"
LAST_EVENT_HEADER = "Last-Event-ID"


@frozen
class Operation(Generic[R]):
    """A request that is answered with an `R`."""

    http_method: ClassVar[str]
    path: ClassVar[str]
    tag: ClassVar[str]
    http_status: ClassVar[int]
    problems: ClassVar[tuple[Problem, ...]]
    returns: ClassVar[Any]


OPERATIONS: list[type[Operation[Any]]] = []


def route(request_line: str, tag: str, *problems: Problem, status: int = 200) -> Callable[[C], C]:
    def describe(operation: C) -> C:
        operation.http_method, operation.path = request_line.split()
        operation.tag, operation.http_status, operation.problems = tag, status, problems
        (operation.returns,) = cast(Any, operation).__orig_bases__[0].__args__
        OPERATIONS.append(operation)
        return operation

    return describe


@route("GET /v1/host", "host")
@frozen
class GetHost(Operation[HostInfo]):
    """Describe the host process. This handshake touches no tool server and no disk."""


@route("GET /v1/tool-servers", "host")
@frozen
class ListToolServers(Operation[list[ToolServerHealth]]):
    """Probe every tool server at once, and report each one's health and cost in name order."""


@route("GET /v1/tool-servers/{name}", "host", Problem.UNKNOWN_SERVER)
@frozen
class GetToolServer(Operation[ToolServerDetail]):
    """Probe one tool server, and describe it in detail."""

    name: str = described("The server.")


@route("GET /v1/tool-servers/{name}/logs", "host", Problem.UNKNOWN_SERVER)
@frozen
class ListLogLines(Operation[Page[LogLine]]):
    """List the lines of a server's log, newest first."""

    name: str = described("The server.")
    limit: Limit = described("The size of a page.", default=100)
    cursor: str | None = optional("The `nextCursor` of the page before.")


@route("POST /v1/tool-servers/{name}/restart", "host", Problem.UNKNOWN_SERVER, status=202)
@frozen
class RestartToolServer(Operation[Accepted]):
    """Restart every instance of a server now. Its calls in flight fail."""

    name: str = described("The server.")


@route("GET /v1/config", "host")
@frozen
class GetConfig(Operation[ConfigState]):
    """Report what is wrong with the config, or with the store, now."""


@route("POST /v1/config/reload", "host", status=202)
@frozen
class ReloadConfig(Operation[Accepted]):
    """Read config.toml and .env now, and not in the second or so after a save."""

    settle: bool = described("First wait 3 s for a file that looks half-saved.", default=False)


_SIGN_IN = ("sign-in", Problem.UNKNOWN_SERVER, Problem.NO_SIGN_IN)


@route("POST /v1/tool-servers/{name}/sign-in", *_SIGN_IN, status=202)
@frozen
class StartSignIn(Operation[Accepted]):
    """Open a fresh sign-in window at once. A server that is connected stays so."""

    name: str = described("The server.")


@route("GET /v1/tool-servers/{name}/sign-in", *_SIGN_IN)
@frozen
class GetSignIn(Operation[SignIn]):
    """Report how a server's latest sign-in stands."""

    name: str = described("The server.")


@route("POST /v1/tool-servers/{name}/sign-in/redirect", *_SIGN_IN, status=202)
@frozen
class FinishSignIn(Operation[Accepted]):
    """Hand over a redirect that could not reach the host, because the browser is on another machine."""

    name: str = described("The server.")
    url: str = described("The address that the browser ended on.")


@route("POST /v1/tool-servers/{name}/sign-out", *_SIGN_IN, Problem.STORE_REFUSED, status=202)
@frozen
class SignOut(Operation[Accepted]):
    """Revoke and forget a server's tokens and client registration, and reconnect it."""

    name: str = described("The server.")


@route("GET /v1/tools", "tools", Problem.UNKNOWN_SERVER)
@frozen(kw_only=True)
class ListTools(Operation[Page[Tool]]):
    """List the registry by server and name, or search it, best match first."""

    server: str | None = optional("Only this server's tools.")
    name: str | None = optional("Only tools with exactly this name.")
    query: str | None = optional("Words to search for. Punctuation is only text.")
    directory: Directory | None = optional(_DIRECTORY)
    limit: Limit = described("The size of a page.", default=100)
    cursor: str | None = optional("The `nextCursor` of the page before.")


@route("POST /v1/tools/query", "tools", Problem.UNKNOWN_SERVER, Problem.SERVER_DOWN, Problem.SIGN_IN_NEEDED)
@frozen(kw_only=True)
class QueryTools(ListTools):
    """List or search tools as `GET /v1/tools` does, with an environment, which does not belong in a URL."""

    environment: dict[str, str] | None = optional(_ENVIRONMENT)
    required: bool = described("Wait for `server` as a call would, and fail as a call would.", default=False)


@route("GET /v1/catalogue", "tools")
@frozen
class GetCatalogue(Operation[CatalogueCost]):
    """Report the context budget, and what each server and tool spends of it."""


@route(
    "POST /v1/tool-calls",
    "calls",
    Problem.UNKNOWN_SERVER,
    Problem.UNKNOWN_TOOL,
    Problem.DENIED,
    Problem.TOO_MANY_CALLS,
    Problem.STORE_REFUSED,
    status=202,
)
@frozen
class SubmitToolCall(Operation[Accepted]):
    """Start a tool call. Ask for its outcome by the id."""

    server: str = described("The server.")
    tool: str = described("The tool's name on that server.")
    arguments: dict[str, Any] | None = optional("The tool's arguments, which are passed on unchanged.")
    directory: Directory | None = optional(_DIRECTORY)
    environment: dict[str, str] | None = optional(_ENVIRONMENT)
    attached: bool = described(
        "Cancel the call if a request that waits for it is disconnected, or if none has come in 2 minutes.",
        default=False,
    )


@route("GET /v1/tool-calls/{id}", "calls", Problem.UNKNOWN_CALL, Problem.BAD_STORE)
@frozen
class GetToolCall(Operation[ToolCall]):
    """Report a call's status and, once it has ended, its result or error."""

    id: str = described("The call.")
    wait: Wait = described("Seconds to wait for a pending call to end.", default=0)


@route("POST /v1/tool-calls/{id}/cancel", "calls", Problem.UNKNOWN_CALL, Problem.BAD_STORE, status=202)
@frozen
class CancelToolCall(Operation[Accepted]):
    """Cancel a pending call. A call that has ended stays as it is."""

    id: str = described("The call.")


_TYPES = "Only these types, with commas between. A noun alone, such as `permission`, is all of its types."


@route("GET /v1/events", "events")
@frozen(kw_only=True)
class StreamEvents(Operation[Record]):
    """Follow the log as server-sent events. The `data` of each is a record that has been committed."""

    type: str | None = optional(_TYPES)
    last_event_id: Annotated[str, Meta(pattern="^[0-9]{1,18}$")] | None = optional(
        "Resume after this event, or from the oldest with 0. The response has this header too, for its start."
    )


@route("GET /v1/records", "records", Problem.BAD_STORE)
@frozen(kw_only=True)
class ListRecords(Operation[Page[Record]]):
    """Query the log, newest first."""

    type: str | None = optional(_TYPES)
    server: str | None = optional("Only this server's.")
    since: Annotated[datetime, Meta(tz=True)] | None = optional("Only from this time on.")
    limit: Limit = described("The size of a page.", default=100)
    cursor: str | None = optional("The `nextCursor` of the page before.")


@route("GET /v1/permissions", "permissions")
@frozen(kw_only=True)
class ListPermissions(Operation[Page[Permission]]):
    """List the calls that wait for a decision, oldest first."""

    limit: Limit = described("The size of a page.", default=100)
    cursor: str | None = optional("The `nextCursor` of the page before.")


@route(
    "POST /v1/permissions/{id}/decision",
    "permissions",
    Problem.UNKNOWN_ASK,
    Problem.STORE_REFUSED,
    status=202,
)
@frozen
class DecidePermission(Operation[Accepted]):
    """Let a waiting call run, or refuse it."""

    id: str = described("The ask.")
    decision: Literal["allow", "deny"] = described("One approval covers all rounds of the call.")


@route("GET /v1/openapi.json", "host")
@frozen
class GetOpenApi(Operation[JsonObject]):
    """Describe this API."""
