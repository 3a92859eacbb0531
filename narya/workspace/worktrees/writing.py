"""Reading and changing the user's files, through no link."""

import os
import stat
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import PurePath

from narya.workspace.blocking import in_thread
from narya.workspace.files import open_parent, open_real, stamp_of
from narya.workspace.results import ToolError
from narya.workspace.saving import save_file
from narya.workspace.worktrees.snapshots import Difference, Version


def read_version(path: str) -> tuple[Version, os.stat_result]:
    """Of a file or a link. Raises `OSError`."""
    with open_parent(path) as (parent, name):
        status = os.lstat(name, dir_fd=parent)
        if stat.S_ISLNK(status.st_mode):
            target = os.fsencode(os.readlink(name, dir_fd=parent))
            return Version(target, is_link=True, is_executable=False), status
    with open_real(path) as (descriptor, status), open(descriptor, "rb", closefd=False) as file:
        return Version(file.read(), is_link=False, is_executable=bool(status.st_mode & stat.S_IXUSR)), status


async def write_edits(root: str, edits: Sequence[Difference]) -> None:
    """Raises `OSError` and `ToolError`, with the edits before the failed one made."""
    needed = await in_thread(lambda: {up for edit in edits if edit.new for up in PurePath(edit.path).parents})
    for edit in edits:
        try:
            await in_thread(_write, f"{root}/{edit.path}", edit.old, edit.new)
        except (OSError, ToolError) as error:
            cause = (
                error.strerror if isinstance(error, OSError) and error.strerror else str(error).rstrip(".")
            )
            raise OSError(f"it stopped part of the way, at {edit.path}: {cause}") from error
        if not edit.new:
            await in_thread(_remove_empty_folders, root, edit.path, needed)


def _write(path: str, old: Version | None, new: Version | None) -> None:
    status = None
    if old:
        current, status = read_version(path)
        if current != old:
            raise OSError("something else has just changed it")
        if not new or old.is_link or new.is_link:
            with open_parent(path) as (parent, name):
                os.unlink(name, dir_fd=parent)
            status = None
    if new and new.is_link:
        with open_parent(path, make_folders=True) as (parent, name):
            os.symlink(os.fsdecode(new.content), name, dir_fd=parent)
    elif new and status:
        save_file(path, new.content, expected=stamp_of(status), mode=_mode_for(new, status))
    elif new:
        save_file(path, new.content, expected=None)
        if new.is_executable:
            with open_real(path) as (descriptor, status):
                os.fchmod(descriptor, _mode_for(new, status))


def _mode_for(version: Version, status: os.stat_result) -> int:
    """Who may read and write the file stays as it is, since git records only whether it can be run."""
    mode = stat.S_IMODE(status.st_mode)
    if version.is_executable == bool(mode & stat.S_IXUSR):
        return mode
    return mode | (mode & 0o444) >> 2 if version.is_executable else mode & ~0o111


def _remove_empty_folders(root: str, deleted: str, needed: Set[PurePath]) -> None:
    with suppress(OSError):
        for folder in PurePath(deleted).parents[:-1]:
            if folder in needed:
                return
            with open_parent(f"{root}/{folder}") as (parent, name):
                os.rmdir(name, dir_fd=parent)
