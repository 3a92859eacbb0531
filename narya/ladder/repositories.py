"""Which folders are a directory's repository, and whose trust they need."""

import os
import stat
from contextlib import suppress

from attrs import frozen

from narya.ladder.disk import DiskView
from narya.permissions.locations import is_within


@frozen
class Repository:
    # From the directory up to the top of its work tree.
    folders: tuple[str, ...]
    # What trust is given to. For a worktree, that is the repository that it was made from.
    root: str


def find_repository(disk: DiskView, directory: str, user_home: str) -> Repository:
    """Both paths are real. Outside a repository, the directory stands alone."""
    folders = [directory]
    # A home that is kept in git does not make one project of all that is downloaded into it.
    while not is_within(user_home, top := folders[-1]):
        if disk.kind(f"{top}/.git"):
            return Repository(tuple(folders), _made_from(disk, top) or top)
        folders.append(os.path.dirname(top))
    return Repository((directory,), directory)


def _made_from(disk: DiskView, top: str) -> str | None:
    """Anyone can write a `.git` file, so it counts only if the repository that it names points back at it."""
    with suppress(OSError, ValueError):
        own = disk.resolve(_line(disk, f"{top}/.git").removeprefix("gitdir: "), top)
        # The place of that folder says whose it is. Its `commondir` file could claim anything.
        common, worktrees = os.path.split(os.path.dirname(own))
        if worktrees != "worktrees" or disk.kind(f"{common}/HEAD") != stat.S_IFREG:
            return None
        if disk.resolve(_line(disk, f"{own}/gitdir"), own) == f"{top}/.git":
            return common.removesuffix("/.git")
    return None


def _line(disk: DiskView, path: str) -> str:
    """Raises `OSError` or `ValueError`."""
    if disk.kind(path) != stat.S_IFREG:
        raise ValueError(path)
    return os.fsdecode(disk.read(path)).rstrip("\r\n")
