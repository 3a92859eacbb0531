"""What waits for a person's decision, and what they have granted."""

from datetime import datetime

from attrs import frozen

from narya.model.choices import Remember
from narya.model.common import JsonObject, described, optional


@frozen(kw_only=True)
class Permission:
    """A call that waits for a person's decision."""

    id: str = described("What to decide it by.")
    server: str = described("The server.")
    tool: str = described("The tool.")
    caller: str = described("The agent's own name for itself, `api`, or `narya` for a session's model.")
    directory: str | None = optional("Where that agent works.")
    call_id: str | None = optional("The call, if it was submitted over the API or made by a session's model.")
    session_id: str | None = optional("The session whose model made it.")
    lane_id: str | None = optional("That model's lane.")
    agent: str | None = optional("Its agent, if it is a subagent.")
    turn_id: str | None = optional("Its turn.")
    because: str | None = optional("Why the session's policy asks.")
    arguments: JsonObject = described("Exactly what the tool will get.")
    command: str | None = optional("The exact command that `bash` will run.")
    diff: str | None = optional("The exact change that `edit` or `write` will make, as a unified diff.")
    grants: list[str] | None = optional(
        "What `remember` would allow from now on. Absent if it cannot be used."
    )
    since: datetime = described("When the call arrived.")
    expires_at: datetime = described("When it will be denied.")


@frozen(kw_only=True)
class Grant:
    """An approval that is remembered."""

    id: str = described("What to revoke it by.")
    rule: str = described("What it allows.")
    remember: Remember = described("Whether it holds for one session, or for all in a directory.")
    directory: str = described("That directory, or that session's.")
    session_id: str | None = optional("That session.")
    created_at: datetime = described("When a person gave it.")
