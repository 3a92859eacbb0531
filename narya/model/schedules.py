"""Prompts that run at set times, with nobody present."""

from datetime import datetime
from typing import Literal, TypeAlias

from attrs import frozen

from narya.model.choices import PolicyName
from narya.model.common import described, optional
from narya.model.messages import Limits, Usage

ScheduleStatus: TypeAlias = Literal["active", "paused", "finished", "cancelled"]
FireStatus: TypeAlias = Literal[
    "queued", "running", "waiting", "completed", "interrupted", "limited", "failed", "skipped"
]


@frozen(kw_only=True)
class Fire:
    """What came of one due time."""

    id: str = described("Its id, which is also that of its session and of its turn.")
    schedule_id: str = described("Its schedule.")
    due_at: datetime = described("When it was due. If several times were missed, the first of them.")
    status: FireStatus = described("Its turn's, or `skipped`.", default="queued")
    session_id: str | None = optional("Absent until it has a session.")
    usage: Usage = described("What it has taken.", factory=Usage)
    reason: str | None = optional("Why it was skipped, did not complete, or stands for several times.")
    text: str | None = optional("The start of its answer.")
    changed_files: int | None = optional("How many files it changed, once it has ended.")
    created_at: datetime = described("When the host took it up.")
    finished_at: datetime | None = optional("When it ended.")


@frozen(kw_only=True)
class Schedule:
    """A prompt, when it runs, and what each run may spend."""

    id: str = described("A UUID.")
    status: ScheduleStatus = described("`finished` has no time left to fire at.", default="active")
    directory: str = described("Where it works, with links resolved.")
    prompt: str = described("The first message of each fire's session.")
    rule: str = described("Five cron fields, or one ISO time.")
    timezone: str = described("The IANA zone that the rule is read in.")
    limits: Limits = described("The most that one fire may take, with its subagents.")
    model: str | None = optional("`provider/model`. Absent for the default at the time of each fire.")
    agent: str | None = optional("Absent for `code`.")
    policy: PolicyName | None = optional("Absent for the default at the time of each fire.")
    worktree: bool = described("Whether each fire works in a git worktree of its own.")
    setup: str | None = optional("The command that runs in that worktree first.")
    next_fires: list[datetime] = described("The next three times, while it is active.", factory=list)
    last_fire: Fire | None = optional("Its latest fire. Only in the list of schedules.")
    warning: str | None = optional("That it lacks a sandbox, or a saved key. Only when it is made.")
    created_at: datetime = described("When it was made.")
