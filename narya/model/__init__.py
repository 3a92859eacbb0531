"""What the API answers with. On the wire, names are camelCase and a field that is None is absent."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, Literal, NewType, TypeVar

from attrs import field, frozen

from narya.errors import NaryaError

T = TypeVar("T")

TransportKind = Literal["stdio", "http", "sse"]
JsonObject = NewType("JsonObject", dict[str, Any])
"""An object that Narya carries for a tool server, unchanged."""


def described(text: str, **options: Any) -> Any:
    """A field with the description that the OpenAPI document gives it."""
    return field(metadata={"description": text}, **options)


def optional(text: str) -> Any:
    return described(text, default=None)


@frozen(kw_only=True)
class Error:
    """The envelope of every error."""

    code: str = described("NRY- and four digits.")
    title: str = described("The class of error.")
    message: str = described("The cause, and what to do about it.")
    fields: dict[str, str] | None = optional("What is wrong with each parameter. Only with status 422.")

    @classmethod
    def of(cls, error: NaryaError) -> "Error":
        fields = None if error.fields is None else dict(error.fields)
        return cls(code=error.code, title=error.title, message=error.message, fields=fields)


@frozen(kw_only=True)
class Page(Generic[T]):
    """One page of a list."""

    items: list[T] = described("The entries on this page.")
    limit: int = described("The most entries that a page holds.")
    next_cursor: str | None = optional("Pass this as `cursor` for the next page. Absent on the last.")


@frozen(kw_only=True)
class SignInWaiting:
    """A sign-in that waits for a person."""

    server: str = described("The tool server that asked for it.")
    url: str = described("The provider's authorization page, to open in a browser on this machine.")
    since: datetime = described("When the wait began.")
    expires_at: datetime = described("When the host stops waiting.")


class SignInStatus(StrEnum):
    NONE = "none"
    STARTING = "starting"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@frozen(kw_only=True)
class SignIn:
    """A server's latest sign-in since the host started."""

    status: SignInStatus = described("`starting` lasts while the host asks the provider for a page.")
    url: str | None = optional("The authorization page, while it waits.")
    expires_at: datetime | None = optional("When the wait ends.")
    reason: str | None = optional("Why it failed.")


@frozen(kw_only=True)
class HostInfo:
    """The host process."""

    version: str = described("Narya's version.")
    uptime_seconds: int = described("Whole seconds since the start.")
    mode: Literal["local"] = described("The API is served on the Unix socket alone.")
    store_path: str = described("The SQLite store, as an absolute path.")
    pid: int = described("The process that answers. Check the pid in host.json against it.")
    sign_ins: list[SignInWaiting] = described("The sign-ins that wait for a person now.")
    diagnostics: list[str] = described(
        "What was wrong, but not fatal, at the start: at most 64 lines of 512 characters. It never changes."
    )


class Status(StrEnum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    DOWN = "down"
    WAITING_FOR_SIGN_IN = "waiting-for-sign-in"


@frozen(kw_only=True)
class ToolServerHealth:
    """One tool server's health, taken live, and its cost."""

    name: str = described("Its name in the config.")
    status: Status = described("`connecting` is a first attempt. Retries stay `down`.")
    since: datetime = described("When the status last changed.")
    tools: int = described("Its tools in the registry. 0 unless it is connected.")
    attempts: int = described("Connection attempts that have failed since it last connected.")
    calls: int = described("Tool calls sent to it, across restarts of the host.")
    catalogue_bytes: int = described("Characters that its catalogue entry takes. 0 unless it is connected.")
    ping_ms: int | None = optional("The round trip of a probe that was answered during this request.")
    last_error: str | None = optional("The step that failed, and the cause.")
    sign_in_url: str | None = optional("The authorization page, while it waits for a sign-in.")
    sign_in_expires_at: datetime | None = optional("When that wait ends.")


@frozen(kw_only=True)
class ToolServerDetail(ToolServerHealth):
    """One tool server's health, with what is known of its connection."""

    directory: str | None = optional("Where the instance that is described runs, if it has a `scope`.")
    transport: TransportKind | None = optional("Absent if its entry is unusable.")
    revision: str | None = optional("The MCP revision in use.")
    pid: int | None = optional("The process of a stdio server.")
    memory_bytes: int | None = optional("Resident memory of that process and its descendants.")
    next_retry_at: datetime | None = optional("When the next connection attempt is due.")


@frozen(kw_only=True)
class LogLine:
    """A line that a server wrote to stderr, or that the host wrote about it."""

    text: str = described("The line, with secrets masked.")


@frozen(kw_only=True)
class ConfigState:
    """The config that is in force."""

    path: str = described("The file.")
    diagnostics: list[str] = described("Like the handshake's, but as of the last reload.")
    error: str | None = optional("Why the file as it is now cannot be read, and so is not in force.")
    store_error: str | None = optional("Why the store takes no writes now.")


@frozen(kw_only=True)
class Tool:
    """A tool in the registry."""

    server: str = described("The server that offers it.")
    name: str = described("Its name on that server.")
    definition: JsonObject = described("Its MCP definition.")


@frozen(kw_only=True)
class ToolCost:
    """What one tool adds to the catalogue."""

    name: str = described("Its name on its server.")
    listed_as: str | None = optional("The name that agents see, if its definition is listed.")
    characters: int = described("What it takes now, as a definition or as a name.")
    full_characters: int = described("What its definition would take.")


@frozen(kw_only=True)
class ServerCost:
    """One server's entry in the catalogue."""

    name: str = described("The server.")
    form: Literal["full", "names", "line", "counted"] = described(
        "How its unpinned tools appear: as definitions, as names, as one line, or only in a count of servers."
    )
    characters: int = described("The size of the entry, which is the server's `catalogueBytes`.")
    full_characters: int = described("What all of its definitions would take.")
    calls: int = described("Tool calls sent to it, across restarts of the host.")
    tools: list[ToolCost] = described("The cost of each tool.")


@frozen(kw_only=True)
class CatalogueCost:
    """What a model is shown, in characters."""

    budget: int = described("The most that the catalogue may take.")
    total: int = described("What it takes: the fixed part and every entry.")
    fixed: int = described("Narya's own tools.")
    servers: list[ServerCost] = described("The entries, in name order.")


@frozen(kw_only=True)
class Accepted:
    """Work that the host has taken on."""

    id: str = described("What to ask for the outcome by.")


class CallStatus(StrEnum):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


@frozen(kw_only=True)
class ToolCall:
    """A tool call that was submitted over the API."""

    id: str = described("The id that the submission returned.")
    status: CallStatus = described("`succeeded` means that the server gave a result, even with `isError`.")
    result: JsonObject | None = optional("The server's result, unchanged.")
    error: Error | None = optional("Why it failed.")


class EventType(StrEnum):
    HOST_STARTED = "host.started"
    HOST_STOPPED = "host.stopped"
    STATUS_CHANGED = "tool-server.status-changed"
    TOOLS_CHANGED = "tool-server.tools-changed"
    SIGN_IN_STARTED = "sign-in.started"
    SIGN_IN_FINISHED = "sign-in.finished"
    SIGN_IN_FORGOTTEN = "sign-in.forgotten"
    CALL_FINISHED = "tool-call.finished"
    PERMISSION_ASKED = "permission.asked"
    PERMISSION_DECIDED = "permission.decided"
    CONFIG_RELOADED = "config.reloaded"
    CONFIG_REJECTED = "config.rejected"
    STORE_RECOVERED = "store.recovered"
    STREAM_GAP = "stream.gap"


@frozen(kw_only=True)
class Record:
    """Something that happened."""

    id: str = described("Its place in the log, which is also its event id.")
    type: str = described("`noun.verb`. Later releases may add types.")
    time: datetime = described("When it happened.")
    data: JsonObject = described("The details, by type.")


@frozen(kw_only=True)
class Permission:
    """A call that waits for a person's decision."""

    id: str = described("What to decide it by.")
    server: str = described("The server.")
    tool: str = described("The tool.")
    caller: str = described("The agent's own name for itself, or `api`.")
    directory: str | None = optional("Where that agent works.")
    call_id: str | None = optional("The call, if it was submitted over the API.")
    arguments: JsonObject = described("Exactly what the tool will get.")
    since: datetime = described("When the call arrived.")
    expires_at: datetime = described("When it will be denied.")
