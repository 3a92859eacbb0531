"""Calls that wait for a person."""

from typing import Literal

from narya.errors import Problem
from narya.model.common import Accepted, described
from narya.model.permissions import Permission
from narya.operations.common import Operation, Paged, route


@route("GET /v1/permissions", kw_only=True)
class ListPermissions(Paged[Permission]):
    """List the calls that wait for a decision, oldest first."""


@route("POST /v1/permissions/{id}/decision", Problem.UNKNOWN_ASK, Problem.STORE_REFUSED, status=202)
class DecidePermission(Operation[Accepted]):
    """Let a waiting call run, or refuse it."""

    id: str = described("The ask.")
    decision: Literal["allow", "deny"] = described("One approval covers all rounds of the call.")
