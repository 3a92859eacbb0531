"""Parallel tracks inside a session."""

from datetime import datetime
from typing import Literal

from attrs import frozen

from narya.model.common import described, optional
from narya.model.messages import Usage

LaneStatus = Literal["idle", "running", "waiting", "completed", "interrupted", "limited", "failed"]


@frozen(kw_only=True)
class Lane:
    """One transcript of a session, with the model that works on it."""

    id: str = described("Its id.")
    session_id: str = described("Its session.")
    kind: Literal["main", "subagent", "side"] = described("A `subagent` is made by a call of `task`.")
    parent_id: str | None = optional("The lane that made it, or whose context it began with.")
    agent: str = described("Its agent.")
    status: LaneStatus = described(
        "A subagent ends as a turn does. The others become `idle`.", default="idle"
    )
    title: str | None = optional("The start of a subagent's task.")
    turn_id: str | None = optional("The turn that a subagent is part of.")
    call_id: str | None = optional("The call that made a subagent.")
    after_message_id: str | None = optional("The last of the main lane's messages that a side lane knows.")
    usage: Usage = described("What its own requests have taken.", factory=Usage)
    created_at: datetime = described("When it was made.")
