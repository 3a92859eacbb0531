from narya import operations
from narya.client.methods.common import EveryItem, Method


class PermissionsMethods:
    permissions = Method(operations.ListPermissions)
    grants = Method(operations.ListGrants)
    all_grants = EveryItem(operations.ListGrants)
    revoke_grant = Method(operations.RevokeGrant)
    decide = Method(operations.DecidePermission)
    all_permissions = EveryItem(operations.ListPermissions)
