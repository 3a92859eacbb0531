"""Calls that wait for a person."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from narya.errors import Problem
from narya.model.choices import Remember
from narya.model.common import Accepted, described, optional
from narya.operations.common import Operation, Paged, route

if TYPE_CHECKING:
    from narya.model.permissions import Grant, Permission


@route("GET /v1/permissions", kw_only=True)
class ListPermissions(Paged["Permission"]):
    """List the calls that wait for a decision, oldest first."""


@route("POST /v1/permissions/{id}/decision", Problem.UNKNOWN_ASK, Problem.STORE_REFUSED, status=202)
class DecidePermission(Operation[Accepted]):
    """Let a waiting call run, or refuse it."""

    id: str = described("The ask.")
    decision: Literal["allow", "deny"] = described("One approval covers all rounds of the call.")
    reason: Annotated[str, Meta(max_length=2000)] | None = optional("Words for the model. They are recorded.")
    remember: Remember | None = optional(
        "With `allow`: keep the ask's `grants` for its session or directory."
    )


@route("GET /v1/permissions/grants", Problem.BAD_STORE, kw_only=True)
class ListGrants(Paged["Grant"]):
    """List the approvals that are remembered, oldest first."""


@route(
    "POST /v1/permissions/grants/{id}/revoke",
    Problem.UNKNOWN_GRANT,
    Problem.STORE_REFUSED,
    Problem.BAD_STORE,
    status=202,
)
class RevokeGrant(Operation[Accepted]):
    """End a grant. The next call that it would have covered asks."""

    id: str = described("The grant.")
