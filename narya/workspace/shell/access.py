"""What one command may reach."""

from collections.abc import Callable, Mapping, Sequence

from attrs import Factory, frozen

from narya.permissions.outside_links import LinkedPaths


@frozen(kw_only=True)
class Access:
    directory: str
    # A real path. None if the session has no workspace, as in the user's home.
    workspace: str | None
    environment: Mapping[str, str]
    # Open files that it inherits, under the same numbers.
    descriptors: Sequence[int] = ()
    # Takes its standard output, which is then no part of the result.
    on_stdout: Callable[[bytes], None] | None = None
    # With no sandbox, the fields below have no effect.
    is_sandboxed: bool = True
    # If not, nothing that the command writes outlasts it.
    may_write: bool = True
    network: bool = False
    # More folders to write in. Their links are left unresolved, since a command may have made one.
    writable: Sequence[str] = ()
    # Real paths of private files and folders, which need not exist.
    hidden: Sequence[str] = ()
    # Read-only exceptions inside hidden folders.
    visible: Sequence[str] = ()
    # Real paths in the workspace that stay read-only, besides the protected ones.
    read_only: Sequence[str] = ()
    # What stays read-only because it has hard links outside.
    linked: LinkedPaths = Factory(LinkedPaths)
