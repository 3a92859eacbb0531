"""Giving a session work, and following it."""

from narya._util.limits import USER_MESSAGE_BYTES
from narya.errors import Problem
from narya.model.common import Accepted, described, optional
from narya.model.messages import ImagePart, Limits, Message, Turn, TurnAccepted
from narya.model.tools import ToolServerEntry
from narya.operations.common import Operation, Paged, Wait, route
from narya.operations.sessions import CLIENTS_VARIABLES, STARTS_A_TURN, Name

_LANE = "The lane. By default, the main one."


@route("POST /v1/sessions/{id}/messages", *STARTS_A_TURN, Problem.ENTRY_UNUSABLE, status=202)
class SubmitMessage(Operation[TurnAccepted]):
    """Store a message, and run a turn for it once those before it have ended."""

    id: str = described("The session.")
    text: str = described("What to tell the model. It may be empty only beside images.")
    lane_id: Name | None = optional(_LANE)
    images: list[ImagePart] | None = described(
        "Images to show it.",
        default=None,
        max_bytes=2 * USER_MESSAGE_BYTES,
        too_large=f"over the limit of {USER_MESSAGE_BYTES >> 20} MiB for a message",
    )
    steer: bool = described("Join the running turn at its next step, if there is one.", default=False)
    unattended: bool = described("Deny at once whatever would wait for a person.", default=False)
    limits: Limits | None = optional("The most that the turn may take.")
    key: Name | None = optional("Sending the same key again gives the same turn, and stores nothing.")
    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)
    tool_servers: dict[str, ToolServerEntry] | None = optional(
        "Servers for this session alone, by name, in place of any that it had. They are not stored."
    )


@route("GET /v1/sessions/{id}/messages", Problem.UNKNOWN_SESSION, Problem.BAD_STORE)
class ListMessages(Paged[Message]):
    """List a transcript, oldest first. A page of large messages may hold fewer than `limit`."""

    id: str = described("The session.")
    lane_id: Name | None = optional(_LANE)
    newest_first: bool = described("Start from the end, and page backwards.", default=False)


@route("POST /v1/sessions/{id}/interrupt", Problem.UNKNOWN_SESSION, Problem.BAD_STORE, status=202)
class InterruptSession(Operation[Accepted]):
    """End the running turn and the queued ones. Their messages stay in the transcript."""

    id: str = described("The session.")
    lane_id: Name | None = optional("Only this lane, with its subagents. By default, all.")


@route("GET /v1/turns/{id}", Problem.UNKNOWN_TURN, Problem.BAD_STORE)
class GetTurn(Operation[Turn]):
    """Report how a turn stands."""

    id: str = described("The turn.")
    wait: Wait = described("Seconds to wait for it to end.", default=0)
