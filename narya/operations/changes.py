"""Seeing, undoing and applying what a session did to files."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import described, optional
from narya.operations.common import Operation, route
from narya.operations.sessions import Name

if TYPE_CHECKING:
    from narya.model.changes import Changes

_OF_A_SESSION = (Problem.UNKNOWN_SESSION, Problem.BAD_STORE)
_WRITES_FILES = (*_OF_A_SESSION, Problem.SESSION_BUSY, Problem.FILES_CHANGED)
_DRY_RUN = "Only say what it would do."


@route("GET /v1/sessions/{id}/diff", *_OF_A_SESSION, Problem.UNKNOWN_TURN, Problem.NO_CHECKPOINT)
class GetDiff(Operation["Changes"]):
    """Show what a session changed in files."""

    id: str = described("The session.")
    turn_id: Name | None = optional("Only this turn's changes, or this undo's.")


@route("POST /v1/sessions/{id}/undo", *_WRITES_FILES, Problem.NO_CHECKPOINT)
class UndoChanges(Operation["Changes"]):
    """Put back what a turn changed. If one of its files has changed since, nothing is touched."""

    id: str = described("The session.")
    turn_id: Name | None = optional("A turn or an undo. By default, the latest turn that is not undone.")
    dry_run: bool = described(_DRY_RUN, default=False)


@route("POST /v1/sessions/{id}/apply", *_WRITES_FILES, Problem.WORKTREE_FAILED)
class ApplyChanges(Operation["Changes"]):
    """Bring the changes in a session's worktree to its directory, uncommitted. A conflict touches nothing."""

    id: str = described("The session.")
    dry_run: bool = described(_DRY_RUN, default=False)
