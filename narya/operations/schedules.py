"""Prompts that run at set times, with nobody present."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from narya.errors import Problem
from narya.model.choices import PolicyName
from narya.model.common import described, optional
from narya.model.messages import Limits
from narya.operations.common import Directory, Operation, Paged, route
from narya.operations.sessions import Command, Name

if TYPE_CHECKING:
    from narya.model.schedules import Fire, Schedule

_READS = (Problem.UNKNOWN_SCHEDULE, Problem.BAD_STORE)
_CHANGES = (*_READS, Problem.SCHEDULE_ENDED, Problem.STORE_REFUSED)


@route(
    "POST /v1/schedules",
    Problem.UNKNOWN_ENTRY,
    Problem.ENTRY_UNUSABLE,
    Problem.NO_MODEL,
    Problem.SETTINGS_UNUSABLE,
    Problem.TOO_MANY_SCHEDULES,
    Problem.STORE_REFUSED,
    status=201,
)
class CreateSchedule(Operation["Schedule"]):
    """Run a prompt at set times, each time in a new, unattended session."""

    directory: Directory = described("Where it works, as an absolute path.")
    prompt: Annotated[str, Meta(pattern=r"\S", max_length=65_536)] = described("What to tell the model.")
    rule: Name = described("Five cron fields, or one ISO time.")
    limits: Limits = described(
        "For each fire. It must have `cost` or `tokens`. `seconds` is 3600 by default."
    )
    timezone: Name | None = optional("An IANA zone. By default, the machine's.")
    model: Name | None = optional("`provider/model`.")
    agent: Name | None = optional("By default, `code`.")
    policy: PolicyName | None = optional("What the model may do. Whatever would ask is denied.")
    worktree: bool | None = optional("Give each fire a git worktree. By default, true in a repository.")
    setup: Command | None = optional("With a worktree: a command to run there first, with no sandbox.")


@route("GET /v1/schedules", Problem.BAD_STORE, kw_only=True)
class ListSchedules(Paged["Schedule"]):
    """List schedules, newest first."""

    id_prefix: Name | None = optional("Only those whose id starts so.")


@route("GET /v1/schedules/{id}", *_READS)
class GetSchedule(Operation["Schedule"]):
    """Describe a schedule."""

    id: str = described("The schedule.")


@route("GET /v1/schedules/{id}/fires", *_READS)
class ListFires(Paged["Fire"]):
    """List a schedule's fires, newest first."""

    id: str = described("The schedule.")


@route("POST /v1/schedules/{id}/fire", *_CHANGES, status=202)
class FireSchedule(Operation["Fire"]):
    """Fire now, even if it is paused. Its due times stay as they are."""

    id: str = described("The schedule.")


@route("POST /v1/schedules/{id}/pause", *_CHANGES)
class PauseSchedule(Operation["Schedule"]):
    """Let due times pass until it is resumed."""

    id: str = described("The schedule.")


@route("POST /v1/schedules/{id}/resume", *_CHANGES)
class ResumeSchedule(Operation["Schedule"]):
    """Fire again from now on. The times that passed meanwhile are not made up."""

    id: str = described("The schedule.")


@route("POST /v1/schedules/{id}/cancel", *_CHANGES)
class CancelSchedule(Operation["Schedule"]):
    """End a schedule for good. A fire that is running goes on."""

    id: str = described("The schedule.")
