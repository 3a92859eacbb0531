"""The host process, its config, and the health of its tool servers."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from attrs import frozen

from narya.model.common import described, optional

TransportKind = Literal["stdio", "http", "sse"]


@frozen(kw_only=True)
class SignInWaiting:
    """A sign-in that waits for a person."""

    server: str = described("The tool server that asked for it.")
    url: str = described("The provider's authorization page, to open in a browser on this machine.")
    since: datetime = described("When the wait began.")
    expires_at: datetime = described("When the host stops waiting.")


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
    package: str | None = optional("The package that declares it, if one does.")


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
