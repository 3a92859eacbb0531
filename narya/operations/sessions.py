"""Sessions."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, UnsetType

from narya.errors import Problem
from narya.model.choices import Effort, PolicyName, SessionOrigin
from narya.model.common import changeable, described, optional
from narya.operations.common import Directory, Operation, Paged, route

if TYPE_CHECKING:
    from narya.model.messages import TurnAccepted
    from narya.model.sessions import Session, UsageReport

Name = Annotated[str, Meta(min_length=1, max_length=256)]
Command = Annotated[str, Meta(min_length=1, max_length=65_536, pattern="^[^\\x00]*$")]
CLIENTS_VARIABLES = (
    "The client's environment variables, for providers' keys, tool servers and commands. They are not stored."
)
CHANGES_A_SESSION = (Problem.UNKNOWN_SESSION, Problem.STORE_REFUSED, Problem.BAD_STORE)
_NAMES_AN_AGENT = (Problem.UNKNOWN_ENTRY, Problem.ENTRY_UNUSABLE)
STARTS_A_TURN = (
    *CHANGES_A_SESSION,
    Problem.SESSION_ARCHIVED,
    Problem.NO_MODEL,
    Problem.SETTINGS_UNUSABLE,
    Problem.TOO_MANY_TURNS,
)


@route(
    "POST /v1/sessions",
    *_NAMES_AN_AGENT,
    Problem.SETTINGS_UNUSABLE,
    Problem.WORKTREE_FAILED,
    Problem.STORE_REFUSED,
    status=201,
)
class CreateSession(Operation["Session"]):
    """Make a session. What is left out is taken from `[sessions]` in the config."""

    directory: Directory = described("Where it works, as an absolute path.")
    model: Name | None = optional("`provider/model`.")
    effort: Effort | None = optional("How hard the model reasons.")
    policy: PolicyName | None = optional("What the model may do unasked.")
    title: Name | None = optional("Without one, it takes the start of its first message.")
    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)
    worktree: bool = described("Work in a git worktree of its own, on a new branch.", default=False)
    setup: Command | None = optional("With `worktree`: a command to run there first, with no sandbox.")
    agent: Name | None = optional("By default, `code`.")


@route("GET /v1/sessions", Problem.STORE_REFUSED, Problem.BAD_STORE, kw_only=True)
class ListSessions(Paged["Session"]):
    """List sessions, the last one that was used first."""

    directory: Directory | None = optional("Only those that work in exactly this directory.")
    archived: bool = described("List the archived ones in place of the others.", default=False)
    query: Annotated[str, Meta(max_length=2000)] | None = optional(
        "Words that are all in the title, or in what the person or the model said."
    )
    origin: SessionOrigin | None = optional("Only those that this made.")
    id_prefix: Name | None = optional("Only those whose id starts so.")


@route("GET /v1/sessions/{id}", Problem.UNKNOWN_SESSION, Problem.BAD_STORE)
class GetSession(Operation["Session"]):
    """Describe a session."""

    id: str = described("The session.")


@route("PATCH /v1/sessions/{id}", *CHANGES_A_SESSION, *_NAMES_AN_AGENT)
class UpdateSession(Operation["Session"]):
    """Change a session. A stricter policy binds at once, and any other change is for later messages."""

    id: str = described("The session.")
    title: Name | UnsetType = changeable("Its title.")
    model: Name | UnsetType = changeable("`provider/model`.")
    effort: Effort | UnsetType | None = changeable("How hard the model reasons, or null for the default.")
    policy: PolicyName | UnsetType = changeable("What the model may do unasked.")
    agent: Name | UnsetType = changeable("Its main lane's agent.")


@route("POST /v1/sessions/{id}/archive", *CHANGES_A_SESSION)
class ArchiveSession(Operation["Session"]):
    """Interrupt a session's turns, and put it away. Nothing is deleted."""

    id: str = described("The session.")


@route("POST /v1/sessions/{id}/unarchive", *CHANGES_A_SESSION)
class UnarchiveSession(Operation["Session"]):
    """Let an archived session take messages again."""

    id: str = described("The session.")


@route(
    "POST /v1/sessions/{id}/fork",
    *CHANGES_A_SESSION,
    Problem.WORKTREE_FAILED,
    Problem.SESSION_BUSY,
    status=201,
)
class ForkSession(Operation["Session"]):
    """Make a session that begins with a copy of this one's transcript."""

    id: str = described("The session.")
    message_id: Name | None = optional("The last message to copy, with the results of its calls.")


@route("POST /v1/sessions/{id}/compact", *STARTS_A_TURN, status=202)
class CompactSession(Operation["TurnAccepted"]):
    """Have the model summarise the conversation, in a turn of its own. The transcript stays whole."""

    id: str = described("The session.")
    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)


@route("GET /v1/usage", Problem.BAD_STORE)
class GetUsage(Operation["UsageReport"]):
    """Total what models have taken, by day, model and session."""

    since: Annotated[datetime, Meta(tz=True)] | None = optional("Only from this time on.")
