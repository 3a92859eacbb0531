"""Commands that run in the background of a session."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from narya.errors import Problem
from narya.model.common import described, optional
from narya.operations.common import Operation, Paged, Wait, route
from narya.operations.sessions import CHANGES_A_SESSION, Command, Name

if TYPE_CHECKING:
    from narya.model.monitors import Monitor, MonitorOutput


@route(
    "POST /v1/sessions/{id}/monitors",
    *CHANGES_A_SESSION,
    Problem.SESSION_ARCHIVED,
    Problem.TOO_MANY_MONITORS,
    status=201,
)
class StartMonitor(Operation["Monitor"]):
    """Run a command in the background of a session. It runs as you typed it, with no sandbox."""

    id: str = described("The session.")
    command: Command = described("For bash, in the session's directory.")
    match: str | None = optional(
        "Tell the model only of lines that fit this regular expression, in RE2's syntax."
    )
    wake: bool = described("Let its lines and its exit start a turn in an idle session.", default=False)


@route("GET /v1/monitors", Problem.BAD_STORE, kw_only=True)
class ListMonitors(Paged["Monitor"]):
    """List monitors, newest first."""

    session: Name | None = optional("Only this session's.")
    id_prefix: Name | None = optional("Only those whose id starts so.")
    running: bool = described("Only those that run.", default=False)


@route("GET /v1/monitors/{id}/output", Problem.UNKNOWN_MONITOR, Problem.BAD_STORE)
class GetMonitorOutput(Operation["MonitorOutput"]):
    """Read what a monitor printed, whether or not it fits `match`."""

    id: str = described("The monitor.")
    offset: Annotated[int, Meta(ge=0, le=2**53)] = described("The `nextOffset` of the last piece.", default=0)
    wait: Wait = described("Seconds to wait for more, if there is none yet.", default=0)


@route("POST /v1/monitors/{id}/kill", Problem.UNKNOWN_MONITOR, Problem.BAD_STORE)
class KillMonitor(Operation["Monitor"]):
    """End a monitor and all that it started. One that has ended stays as it is."""

    id: str = described("The monitor.")
