"""`[sessions]` and `[permissions]`."""

from typing import Literal, TypeAlias

from attrs import frozen

PolicyName: TypeAlias = Literal["read-only", "workspace", "unrestricted"]


@frozen(kw_only=True)
class PermissionRules:
    """Each rule is a glob over tools' names, or a kind of action with a glob, such as `read(*.pem)`."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
