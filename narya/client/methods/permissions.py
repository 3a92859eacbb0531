from narya import operations
from narya.client.methods.common import EveryItem, Method


class PermissionsMethods:
    permissions = Method(operations.ListPermissions)
    decide = Method(operations.DecidePermission)
    all_permissions = EveryItem(operations.ListPermissions)
