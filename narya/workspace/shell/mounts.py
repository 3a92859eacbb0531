"""The file system that a sandboxed command sees.

Each path gets a kind, and the nearest path above a file decides what the command may do with it.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto

from attrs import frozen

from narya.permissions.locations import is_within, normalised
from narya.permissions.protected import git_folders, links_and_target
from narya.workspace.shell.access import Access

# With no capabilities, root could still change the kernel's settings in a /proc that is writable.
_BASE = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc")
_PATH_VARIABLES = ("PATH", "HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH")


class _Kind(Enum):
    READ_ONLY = auto()
    WRITABLE = auto()
    PROTECTED = auto()
    HIDDEN = auto()
    # The sandbox has a folder of its own in this place.
    REPLACED = auto()


@frozen
class Mounts:
    options: Sequence[str]
    # Every folder that can be written, as the command sees it.
    writable: Sequence[str] = ("/dev",)
    has_lasting_writes: bool = False
    # The private paths that exist.
    hidden: Sequence[str] = ()


BARE_MOUNTS = Mounts((*_BASE, "--perms", "0555", "--tmpfs", "/tmp"))


def plan_mounts(
    access: Access,
    *,
    folders: Sequence[str],
    protected: Iterable[str],
    own_tmp: str | None,
    empty_file: str,
) -> Mounts:
    """`folders` are writable if the command may write. With no `own_tmp`, /tmp ends with the command."""
    kinds = {"/": _Kind.READ_ONLY} | dict.fromkeys(("/dev", "/proc", "/run", "/tmp"), _Kind.REPLACED)
    visible = [path for path in map(_with_real_parent, access.visible) if _is_real(path)]
    kinds |= dict.fromkeys((*_needed_from_replaced(access, folders, visible), *visible), _Kind.READ_ONLY)
    kinds |= dict.fromkeys(folders, _Kind.WRITABLE if access.may_write else _Kind.READ_ONLY)
    kinds |= dict.fromkeys(filter(_is_real, protected), _Kind.PROTECTED)
    wanted = set(kinds)
    kinds |= {found: _Kind.HIDDEN for path in access.hidden if (found := _to_hide(path, folders))}

    options, mounted = [*_BASE], {"/": _Kind.READ_ONLY}
    for path, kind in sorted(kinds.items()):
        above = next(parent for parent in _parents(path) if parent in mounted)
        if (
            path == "/"
            or kind is mounted[above]
            or (kind is _Kind.PROTECTED and mounted[above] is not _Kind.WRITABLE)
            or (mounted[above] is _Kind.REPLACED and path not in wanted)
        ):
            continue
        if mounted[above] is _Kind.WRITABLE:
            # A mount point cannot be renamed, so this keeps the path from being moved away with its parent.
            for parent in sorted(parent for parent in _parents(path) if len(parent) > len(above)):
                options += ("--bind", parent, parent)
                mounted[parent] = _Kind.WRITABLE
        if above == "/tmp" and own_tmp and mounted[above] is _Kind.REPLACED:
            _make_mount_point(own_tmp + path.removeprefix("/tmp"))
        mounted[path] = kind
        if kind is _Kind.HIDDEN:
            is_folder = os.path.isdir(path)
            options += ("--perms", "0555", "--tmpfs", path) if is_folder else ("--ro-bind", empty_file, path)
        elif kind is not _Kind.REPLACED:
            options += ("--bind" if kind is _Kind.WRITABLE else "--ro-bind", path, path)
        elif path == "/tmp" and own_tmp:
            options += ("--bind" if access.may_write else "--ro-bind", own_tmp, path)
        elif path in ("/tmp", "/run"):
            options += ("--tmpfs", path)
    writable = ["/dev", "/tmp", *(folder for folder in folders if access.may_write)]
    hidden = [path for path, kind in mounted.items() if kind is _Kind.HIDDEN]
    return Mounts(options, writable, access.may_write, hidden)


def _needed_from_replaced(access: Access, folders: Sequence[str], visible: Sequence[str]) -> Iterator[str]:
    """What the project and its tools have in the real /tmp and /run."""
    paths = [*folders, *visible, access.directory, *links_and_target("/etc/resolv.conf")]
    paths += (sys.prefix, *sys.path)
    for name in _PATH_VARIABLES:
        paths += access.environment.get(name, "").split(":")
    if access.workspace:
        paths += git_folders(access.workspace)
    needed = set()
    for path in (normalised(path) for path in paths if path.startswith(("/tmp/", "/run/"))):
        if path.startswith("/run/"):
            needed.add(path.removesuffix("/bin"))
        # Only a whole entry of /tmp is mounted, since a command could put a link on the way to any other.
        elif path.startswith("/tmp/") and os.path.isdir(entry := "/".join(path.split("/")[:3])):
            needed.add(entry)
    for path in needed - {"/run"}:
        if not os.path.exists(path) or any(is_within(path, folder) for folder in folders):
            continue
        # Through a link, private paths would show under names that are not hidden.
        if (real := os.path.realpath(path)) == path or not _overlaps(real, access.hidden):
            yield path


def _overlaps(path: str, others: Iterable[str]) -> bool:
    return any(is_within(other, path) or is_within(path, other) for other in others)


def _to_hide(path: str, folders: Sequence[str]) -> str | None:
    if os.access(path, os.F_OK):
        return os.path.realpath(path)
    if any(path.startswith(folder) for folder in folders):
        # A command may have locked a folder on the way, in order to unlock it in the next sandbox.
        locked = (
            parent for parent in _parents(path) if os.path.isdir(parent) and not os.access(parent, os.X_OK)
        )
        return next(locked, None)
    return None


def _make_mount_point(path: str) -> None:
    """Bubblewrap would follow a link that an earlier command left in its place."""
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        os.makedirs(path, exist_ok=True)


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
    yield "/"


def _with_real_parent(path: str) -> str:
    parent, name = os.path.split(path)
    return os.path.join(os.path.realpath(parent), name)


def _is_real(path: str) -> bool:
    return os.access(path, os.F_OK) and os.path.realpath(path) == path
