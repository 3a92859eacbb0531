"""Calls that wait for a person."""

from narya.api.paging import Place, page_of, read_cursor
from narya.api.services import Services, handles
from narya.model import Accepted, Grant, Page, Permission
from narya.operations import DecidePermission, ListGrants, ListPermissions, RevokeGrant


@handles
async def list_permissions(services: Services, request: ListPermissions) -> Page[Permission]:
    after = read_cursor(request.cursor, tuple[float, str]) or (0, "")
    keyed = {(ask.since.timestamp(), ask.id): ask for ask in services.permissions.pending}
    return page_of(((key, keyed[key]) for key in sorted(keyed) if key > after), request.limit)


@handles
async def decide_permission(services: Services, request: DecidePermission) -> Accepted:
    await services.permissions.decide(request.id, request.decision, request.reason, request.remember)
    return Accepted(id=request.id)


@handles
async def list_grants(services: Services, request: ListGrants) -> Page[Grant]:
    after = read_cursor(request.cursor, Place) or 0
    return page_of(await services.permissions.grants.oldest(after, request.limit + 1), request.limit)


@handles
async def revoke_grant(services: Services, request: RevokeGrant) -> Accepted:
    await services.permissions.grants.revoke(request.id)
    return Accepted(id=request.id)
