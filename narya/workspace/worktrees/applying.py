"""Deciding what a worktree's changes make of the user's files, before any of them is touched."""

import os
import stat
import tempfile
from collections.abc import Sequence, Set
from pathlib import Path

import trio
from attrs import evolve

from narya._util.text import count, printable, well_formed
from narya.errors import NaryaError, Problem
from narya.model.changes import Changes, FileChange
from narya.workspace.blocking import in_thread
from narya.workspace.diffs import unified_diff
from narya.workspace.git import MOST_BYTES, Git, GitError
from narya.workspace.worktrees.record import Record
from narya.workspace.worktrees.snapshots import Difference, Version, run_in_worktree
from narya.workspace.worktrees.writing import read_version

_DIFF_CHARACTERS = 4 * 1024 * 1024
_DIFFED_FILE_BYTES = 1024 * 1024
_NAMED_CONFLICTS = 20
_LEFT_OUT = "It is a repository of its own. Whatever changed inside it is not applied."


class _ConflictError(Exception):
    pass


async def plan_edits(git: Git, record: Record, differences: Sequence[Difference]) -> list[Difference]:
    """From each of the user's files as it is to what it should be, with deletions first."""
    deleted = {f"{record.repository}/{change.path}" for change in differences if not change.new}
    edits, conflicts = [], []
    for change in sorted(differences, key=lambda change: change.new is not None):
        path = f"{record.repository}/{change.path}"
        try:
            # Git itself lists nothing in a `.git`, but the repository's folder may have another name.
            if path.startswith(f"{record.common_dir}/"):
                raise _ConflictError
            current = await in_thread(_read, path, deleted)
            if (merged := await _merge(git, record, current, change)) != current:
                edits.append(Difference(change.path, current, merged))
        except _ConflictError:
            conflicts.append(change.path)
    if conflicts:
        names = printable(", ".join(sorted(conflicts)[:_NAMED_CONFLICTS]))
        raise NaryaError(
            Problem.FILES_CHANGED,
            "Nothing was applied. "
            f"Your work conflicts with the session's in {count(len(conflicts), 'file')}: "
            f"{names}{', …' if len(conflicts) > _NAMED_CONFLICTS else ''}. "
            f"Make them agree, here or in {record.root}, and apply again.",
        )
    return edits


def describe(edits: Sequence[Difference], repositories: Sequence[str]) -> Changes:
    files = [FileChange(path=well_formed(path), kind="changed", problem=_LEFT_OUT) for path in repositories]
    room = _DIFF_CHARACTERS
    for edit in edits:
        diff = _diff(edit) if room > 0 else None
        room -= len(diff or "")
        files.append(FileChange(path=well_formed(edit.path), kind=edit.kind, diff=diff))
    return Changes(files=sorted(files, key=lambda file: file.path))


def _diff(edit: Difference) -> str | None:
    """With git's lines for modes, which are all that shows a link or a program to be one."""
    old, new = (version.content if version else None for version in (edit.old, edit.new))
    if max(len(old or b""), len(new or b"")) > _DIFFED_FILE_BYTES:
        return None
    if (diff := unified_diff(edit.path, old, new)) is None:
        return None
    modes = [version.git_mode for version in (edit.old, edit.new) if version]
    if len(modes) == 1:
        return diff.replace(" file mode 100644\n", f" file mode {modes[0]}\n", 1)
    return diff if modes[0] == modes[1] else f"old mode {modes[0]}\nnew mode {modes[1]}\n{diff}"


def _read(path: str, deleted: Set[str]) -> Version | None:
    """The user's file, if there is one. Whatever else is in the way of a file must be due for deletion."""
    # The file itself, or else the first thing on the way to it that is not a folder.
    for found in (*map(str, reversed(Path(path).parents)), path):
        try:
            status = os.lstat(found)
        except FileNotFoundError:
            return None
        if not stat.S_ISDIR(status.st_mode):
            break
    if found != path or stat.S_ISDIR(status.st_mode):
        if path in deleted or _is_all_deleted(found, deleted):
            return None
        raise _ConflictError
    if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFLNK) or status.st_size > MOST_BYTES:
        raise _ConflictError
    return read_version(path)[0]


def _is_all_deleted(path: str, deleted: Set[str]) -> bool:
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        return path in deleted
    names = os.listdir(path)
    return bool(names) and all(_is_all_deleted(f"{path}/{name}", deleted) for name in names)


async def _merge(git: Git, record: Record, current: Version | None, change: Difference) -> Version | None:
    old, new = change.old, change.new
    if current in (old, new):
        return new
    # The user has not deleted a file that they never had, such as a lock file that setup made.
    if not current and not await _was_committed(git, record, change.path):
        return new
    if not (current and old and new) or current.is_link or old.is_link or new.is_link:
        raise _ConflictError
    if current.content in (old.content, new.content):
        content = new.content
    elif new.content == old.content:
        content = current.content
    else:
        content = await _merge_text(git, record, current=current.content, old=old.content, new=new.content)
    is_executable = current.is_executable if old.is_executable == new.is_executable else new.is_executable
    return evolve(current, content=content, is_executable=is_executable)


async def _was_committed(git: Git, record: Record, path: str) -> bool:
    return bool(
        await run_in_worktree(git, record, "--literal-pathspecs", "ls-tree", record.start, "--", path)
    )


async def _merge_text(git: Git, record: Record, **contents: bytes) -> bytes:
    with tempfile.TemporaryDirectory(dir=record.state) as folder:
        for name, content in contents.items():
            await trio.Path(folder, name).write_bytes(content)
        try:
            outside = evolve(git, variables={"GIT_DIR": os.devnull})
            return await outside.run(folder, "merge-file", "--stdout", "--", "current", "old", "new")
        except GitError as error:
            # The code is the number of conflicts, or 255 for a binary file.
            if (error.code or 0) > 0:
                raise _ConflictError from error
            raise
