"""Sessions, and what they have used."""

from datetime import datetime
from typing import Literal

from attrs import frozen

from narya.model.choices import Effort, PolicyName, SessionOrigin
from narya.model.common import described, optional
from narya.model.messages import Usage


@frozen(kw_only=True)
class ContextSize:
    """How full a lane's context is."""

    tokens: int = described("The size of the latest request, with its reply.")
    window: int | None = optional("The most that the model takes, where that is known.")


@frozen(kw_only=True)
class Unprompted:
    """What the turns that nobody typed have taken since a person's last message."""

    turns: int = described("How many there were.", default=0)
    steps: int = described("Their requests to a model.", default=0)
    usage: Usage = described("What those took.", factory=Usage)
    stopped: str | None = optional("Why no more will start until a person sends a message.")


@frozen(kw_only=True)
class Session:
    """A durable conversation."""

    id: str = described("A UUID.")
    directory: str = described("Where it works, with links resolved.")
    title: str | None = optional("As it was given, or else the start of the first message.")
    model: str | None = optional("`provider/model`. Absent while there is none, and no default.")
    effort: Effort | None = optional("How hard the model reasons. Absent for the provider's default.")
    origin: SessionOrigin = described("What made it.", default="person")
    agent: str = described("Its main lane's agent, which may narrow its policy.", default="code")
    policy: PolicyName = described("What the model may do unasked.")
    worktree: bool = described("Whether it works in a git worktree of its own.", default=False)
    worktree_path: str | None = optional("Its directory in that worktree.")
    branch: str | None = optional("That worktree's branch.")
    setup: str | None = optional("The command that runs in that worktree before the first turn.")
    status: Literal["idle", "running", "waiting"] = described(
        "`waiting` is for a person's decision.", default="idle"
    )
    archived: bool = described("An archived session can be read, and takes no message.", default=False)
    lane_id: str = described("Its main lane.")
    forked_from: str | None = optional("The session whose transcript it began with.")
    usage: Usage = described("What its own turns have taken.", factory=Usage)
    unprompted: Unprompted | None = optional("Absent if a person typed its latest turn.")
    context: ContextSize | None = optional("That of its main lane. Absent before the first turn.")
    created_at: datetime = described("When it was made.")
    updated_at: datetime = described("When it last changed, or a turn began or ended.")

    @property
    def working_directory(self) -> str:
        return self.worktree_path or self.directory


@frozen(kw_only=True)
class UsageTotal:
    """What one day, model or session has taken."""

    key: str = described("The day in the host's time zone, the model, or the session's id.")
    usage: Usage = described("The sum.")


@frozen(kw_only=True)
class UsageReport:
    """What requests to models have taken."""

    total: Usage = described("The sum of all.")
    days: list[UsageTotal] = described("By day, latest first.")
    models: list[UsageTotal] = described("By model, largest first.")
    sessions: list[UsageTotal] = described("By session, largest first.")
