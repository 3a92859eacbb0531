"""Parallel tracks inside a session."""

from typing import TYPE_CHECKING, Literal

from narya.errors import Problem
from narya.model.common import described
from narya.operations.common import Operation, Paged, route
from narya.operations.sessions import CHANGES_A_SESSION

if TYPE_CHECKING:
    from narya.model.lanes import Lane


@route("GET /v1/sessions/{id}/lanes", Problem.UNKNOWN_SESSION, Problem.BAD_STORE)
class ListLanes(Paged["Lane"]):
    """List a session's lanes, oldest first."""

    id: str = described("The session.")


@route("POST /v1/sessions/{id}/lanes", *CHANGES_A_SESSION, Problem.SESSION_ARCHIVED, status=201)
class CreateLane(Operation["Lane"]):
    """Make a read-only lane for a question, from the main lane's context. The main lane never sees it."""

    id: str = described("The session.")
    kind: Literal["side"] = described("Only a model makes a subagent.", default="side")
