"""What waits for a person's decision."""

from datetime import datetime

from attrs import frozen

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
    because: str | None = optional("Why the session's policy asks.")
    arguments: JsonObject = described("Exactly what the tool will get.")
    since: datetime = described("When the call arrived.")
    expires_at: datetime = described("When it will be denied.")
