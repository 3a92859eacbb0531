"""Workflows and their runs."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.choices import PolicyName
from narya.model.common import Accepted, JsonObject, described, optional
from narya.model.messages import Limits
from narya.operations.common import Directory, Operation, Paged, Wait, route
from narya.operations.ladder import LADDERS_DIRECTORY, LOADS_A_LADDER
from narya.operations.sessions import CLIENTS_VARIABLES, Name

if TYPE_CHECKING:
    from narya.model.workflows import Workflow, WorkflowRun, WorkflowStep

_UNATTENDED = "Deny at once whatever would wait for a person."
_NAMES_A_RUN = (Problem.UNKNOWN_RUN, Problem.BAD_STORE)
_STARTS = (
    Problem.UNKNOWN_ENTRY,
    Problem.ENTRY_UNUSABLE,
    Problem.NO_MODEL,
    Problem.SETTINGS_UNUSABLE,
    Problem.TOO_MANY_TURNS,
    Problem.STORE_REFUSED,
)


@route("GET /v1/workflows", *LOADS_A_LADDER, kw_only=True)
class ListWorkflows(Paged["Workflow"]):
    """List a directory's workflows in every state, by name and then from the nearest."""

    directory: Directory = described(LADDERS_DIRECTORY)


@route("POST /v1/workflow-runs", *_STARTS, Problem.BAD_STORE, status=202)
class StartWorkflowRun(Operation[Accepted]):
    """Run a workflow, in a new session."""

    directory: Directory = described("Where it works, as an absolute path.")
    name: Name = described("The workflow.")
    inputs: JsonObject | None = optional("The arguments of its `run`.")
    model: Name | None = optional("`provider/model`, for each agent that names none.")
    policy: PolicyName | None = optional("What its code and its steps may do unasked.")
    limits: Limits | None = optional("The most that the whole run may take.")
    unattended: bool = described(_UNATTENDED, default=False)
    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)


@route("GET /v1/workflow-runs", Problem.BAD_STORE, kw_only=True)
class ListWorkflowRuns(Paged["WorkflowRun"]):
    """List runs, newest first."""

    id_prefix: Name | None = optional("Only those whose id starts so.")


@route("GET /v1/workflow-runs/{id}", *_NAMES_A_RUN)
class GetWorkflowRun(Operation["WorkflowRun"]):
    """Report how a run stands."""

    id: str = described("The run.")
    wait: Wait = described("Seconds to wait for it to end.", default=0)


@route("GET /v1/workflow-runs/{id}/steps", *_NAMES_A_RUN)
class ListWorkflowSteps(Paged["WorkflowStep"]):
    """List a run's steps, in the order in which they first started."""

    id: str = described("The run.")


@route("POST /v1/workflow-runs/{id}/cancel", *_NAMES_A_RUN, status=202)
class CancelWorkflowRun(Operation[Accepted]):
    """Interrupt a run, unless it has ended. Its finished steps are kept."""

    id: str = described("The run.")


@route(
    "POST /v1/workflow-runs/{id}/resume",
    *_NAMES_A_RUN,
    *_STARTS,
    Problem.NOT_RESUMABLE,
    Problem.SESSION_ARCHIVED,
    status=202,
)
class ResumeWorkflowRun(Operation[Accepted]):
    """Run the workflow's file again as it is now. Each finished step gives its stored result."""

    id: str = described("The run, which has ended in any way.")
    rerun: bool = described("Repeat the unfinished commands and tool calls that may have run.", default=False)
    limits: Limits | None = optional("Each replaces the run's. What it has spent still counts.")
    unattended: bool = described(_UNATTENDED, default=False)
    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)
