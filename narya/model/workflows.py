"""Workflows: code that decides which agents, commands and tools run, and in what order."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from attrs import frozen

from narya.model.choices import EntryOrigin, EntryState
from narya.model.common import Error, JsonObject, described, optional
from narya.model.messages import Limits, TurnStatus, Usage

InputType: TypeAlias = Literal["string", "integer", "number", "boolean", "array", "object"]
StepKind: TypeAlias = Literal["agent", "bash", "tool"]


@frozen(kw_only=True)
class WorkflowInput:
    """A parameter of a workflow's `run`."""

    name: str = described("Its name.")
    type: InputType | None = optional("By its annotation, or else its default. Absent if any value will do.")
    required: bool = described("Whether it has no default.")
    nullable: bool = described("Whether it takes null too.", default=False)


@frozen(kw_only=True)
class Workflow:
    """A workflow on a directory's ladder."""

    name: str = described("What it is run by.")
    description: str = described("The start of its docstring.")
    origin: EntryOrigin = described("Where on the ladder it is.")
    path: str = described("Its file.")
    state: EntryState = described("Only an `active` one can be run.")
    problem: str | None = optional("What is wrong with its file.")
    inputs: list[WorkflowInput] = described("Empty unless it is active.", factory=list)


@frozen(kw_only=True)
class WorkflowRun:
    """A run of a workflow, with each time that it was resumed."""

    id: str = described("Its id.")
    name: str = described("The workflow.")
    directory: str = described("Where it works.")
    inputs: JsonObject = described("The arguments of `run`.")
    limits: Limits = described("Those that it was given.", factory=Limits)
    session_id: str = described("Its session, in which each agent has a lane.")
    turn_id: str = described("Its latest turn. Each resume is another.")
    status: TurnStatus = described("That of the turn.", default=TurnStatus.QUEUED)
    steps: int = described("How many steps have completed.", default=0)
    result: Any = optional("What `run` returned, as JSON. A list of runs leaves it out.")
    error: Error | None = optional("Why it ended, unless it completed.")
    usage: Usage = described("What all of its turns have taken.", factory=Usage)
    created_at: datetime = described("When it was first started.")
    finished_at: datetime | None = optional("When it last ended.")


@frozen(kw_only=True)
class WorkflowStep:
    """One `flow.agent`, `flow.bash` or `flow.tool` of a run."""

    kind: StepKind = described("Which of them.")
    title: str = described("The start of its prompt or command, or its tool.")
    status: Literal["running", "completed", "failed", "interrupted"] = described("How it stands.")
    turn_id: str = described("The turn that ran it.")
    call_id: str = described("What its lane, its asks and its events name it by.")
    needs_rerun: bool = described("Whether a resume repeats it only with `rerun`.", default=False)
    error: str | None = optional("The start of why it failed.")
