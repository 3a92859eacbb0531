"""The handshake, the config, and the health and upkeep of the tool servers."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import Accepted, JsonObject, described
from narya.operations.common import Operation, Paged, route

if TYPE_CHECKING:
    from narya.model.host import ConfigState, HostInfo, LogLine, ToolServerDetail, ToolServerHealth


@route("GET /v1/host")
class GetHost(Operation["HostInfo"]):
    """Describe the host process. This handshake touches no tool server and no disk."""


@route("GET /v1/tool-servers")
class ListToolServers(Operation[list["ToolServerHealth"]]):
    """Probe every tool server at once, and report each one's health and cost in name order."""


@route("GET /v1/tool-servers/{name}", Problem.UNKNOWN_SERVER)
class GetToolServer(Operation["ToolServerDetail"]):
    """Probe one tool server, and describe it in detail."""

    name: str = described("The server.")


@route("GET /v1/tool-servers/{name}/logs", Problem.UNKNOWN_SERVER)
class ListLogLines(Paged["LogLine"]):
    """List the lines of a server's log, newest first."""

    name: str = described("The server.")


@route("POST /v1/tool-servers/{name}/restart", Problem.UNKNOWN_SERVER, status=202)
class RestartToolServer(Operation[Accepted]):
    """Restart every instance of a server now. Its calls in flight fail."""

    name: str = described("The server.")


@route("GET /v1/config")
class GetConfig(Operation["ConfigState"]):
    """Report what is wrong with the config, or with the store, now."""


@route("POST /v1/config/reload", status=202)
class ReloadConfig(Operation[Accepted]):
    """Read config.toml and .env now, and not in the second or so after a save."""

    settle: bool = described("First wait 3 s for a file that looks half-saved.", default=False)


@route("GET /v1/openapi.json")
class GetOpenApi(Operation[JsonObject]):
    """Describe this API."""
