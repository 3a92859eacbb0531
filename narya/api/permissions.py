"""Calls that wait for a person."""

from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.model import Accepted, Page, Permission
from narya.operations import DecidePermission, ListPermissions


@handles
async def list_permissions(services: Services, request: ListPermissions) -> Page[Permission]:
    after = read_cursor(request.cursor, tuple[float, str]) or (0, "")
    keyed = {(ask.since.timestamp(), ask.id): ask for ask in services.permissions.pending}
    return page_of(((key, keyed[key]) for key in sorted(keyed) if key > after), request.limit)


@handles
async def decide_permission(services: Services, request: DecidePermission) -> Accepted:
    await services.permissions.decide(request.id, request.decision)
    return Accepted(id=request.id)
