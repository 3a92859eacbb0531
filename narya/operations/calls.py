"""Tool calls."""

from typing import TYPE_CHECKING, Any

from narya.errors import Problem
from narya.model.common import Accepted, described, optional
from narya.operations.common import DIRECTORY, ENVIRONMENT, Directory, Operation, Wait, route

if TYPE_CHECKING:
    from narya.model.calls import ToolCall


@route(
    "POST /v1/tool-calls",
    Problem.UNKNOWN_SERVER,
    Problem.UNKNOWN_TOOL,
    Problem.DENIED,
    Problem.TOO_MANY_CALLS,
    Problem.STORE_REFUSED,
    status=202,
)
class SubmitToolCall(Operation[Accepted]):
    """Start a tool call. Ask for its outcome by the id."""

    server: str = described("The server.")
    tool: str = described("The tool's name on that server.")
    arguments: dict[str, Any] | None = optional("The tool's arguments, which are passed on unchanged.")
    directory: Directory | None = optional(DIRECTORY)
    environment: dict[str, str] | None = optional(ENVIRONMENT)
    attached: bool = described(
        "Cancel the call if a request that waits for it is disconnected, or if none has come in 2 minutes.",
        default=False,
    )


@route("GET /v1/tool-calls/{id}", Problem.UNKNOWN_CALL, Problem.BAD_STORE)
class GetToolCall(Operation["ToolCall"]):
    """Report a call's status and, once it has ended, its result or error."""

    id: str = described("The call.")
    wait: Wait = described("Seconds to wait for a pending call to end.", default=0)


@route("POST /v1/tool-calls/{id}/cancel", Problem.UNKNOWN_CALL, Problem.BAD_STORE, status=202)
class CancelToolCall(Operation[Accepted]):
    """Cancel a pending call. A call that has ended stays as it is."""

    id: str = described("The call.")
