"""Commands that run in the background of a session."""

from datetime import datetime
from typing import Literal

from attrs import frozen

from narya.model.common import described, optional


@frozen(kw_only=True)
class Monitor:
    """A command that belongs to a session, and outlives its turns."""

    id: str = described("Its id.")
    session_id: str = described("Its session.")
    command: str = described("The command.")
    match: str | None = optional("The model is told only of lines that fit this regular expression.")
    wake: bool = described("Whether its lines and its exit start a turn in an idle session.", default=False)
    started_by: Literal["person", "model"] = described("Who started it.")
    status: Literal["running", "exited", "killed"] = described("How it stands.", default="running")
    exit_code: int | None = optional("If it exited. It is negative for a signal.")
    reason: str | None = optional("Why it ended, and where any protected path was moved.")
    created_at: datetime = described("When it started.")
    finished_at: datetime | None = optional("When its end was recorded.")


@frozen(kw_only=True)
class MonitorOutput:
    """A piece of what a monitor printed, in whole lines."""

    text: str = described("At most 1 MiB.")
    offset: int = described(
        "Where it starts, in bytes. Past the offset asked for, if that is no longer kept."
    )
    next_offset: int = described("The offset to ask for next.")
    finished: bool = described("Whether the monitor has ended, and there is no more to read.")
