"""Seeing, undoing and applying what a session did to files."""

from narya.api.services import Services, handles
from narya.model import Changes
from narya.operations import ApplyChanges, GetDiff, UndoChanges


@handles
async def get_diff(services: Services, request: GetDiff) -> Changes:
    return await (await services.sessions()).diff(request.id, request.turn_id)


@handles
async def undo_changes(services: Services, request: UndoChanges) -> Changes:
    return await (await services.sessions()).undo(request.id, request.turn_id, dry_run=request.dry_run)


@handles
async def apply_changes(services: Services, request: ApplyChanges) -> Changes:
    return await (await services.sessions()).apply(request.id, dry_run=request.dry_run)
