"""Seeing, undoing and applying what a session did to files."""

from narya.api.services import Services, handles
from narya.model import Changes
from narya.operations import ApplyChanges, GetDiff, UndoChanges
from narya.sessions import changes


@handles
async def get_diff(services: Services, request: GetDiff) -> Changes:
    return await changes.diff(await services.sessions(), request.id, request.turn_id)


@handles
async def undo_changes(services: Services, request: UndoChanges) -> Changes:
    return await changes.undo(await services.sessions(), request.id, request.turn_id, dry_run=request.dry_run)


@handles
async def apply_changes(services: Services, request: ApplyChanges) -> Changes:
    return await changes.apply(await services.sessions(), request.id, dry_run=request.dry_run)
