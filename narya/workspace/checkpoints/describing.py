"""Changes as the API shows them. These functions block."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from narya.model.changes import FileChange
from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.states import Change, State, folders_above
from narya.workspace.diffs import unified_diff


def describe(
    root: str,
    changes: Sequence[Change],
    problems: Mapping[str, str],
    content_of: Callable[[str, State], bytes],
) -> list[FileChange]:
    """A folder that was made or deleted is listed only if nothing inside it is."""
    parents = {change.path.rpartition("/")[0] for change in changes}
    holding = parents.union(*map(folders_above, parents))
    deadline = time.monotonic() + limits.DIFF_SECONDS
    bytes_left, characters_left = limits.COMPARED_BYTES, limits.DIFF_CHARACTERS
    files = []
    for path, before, after, _, _ in sorted(changes, key=lambda change: change.path):
        kind = _kind(before, after)
        is_folder = all(state.is_folder or not state.mode for state in (before, after))
        if is_folder and kind != "changed" and path in holding:
            continue
        name, diff = display_name(root, path), None
        has_room = bytes_left > 0 and characters_left > 0 and time.monotonic() < deadline
        if has_room and before.can_be_made and after.can_be_made and before.digest != after.digest:
            old, new = (content_of(path, state) if state.digest else None for state in (before, after))
            bytes_left -= len(old or b"") + len(new or b"")
            diff = unified_diff(name, old, new)
            if diff and len(diff) > characters_left:
                diff = None
            characters_left -= len(diff or "")
        name += "/" if is_folder else ""
        files.append(FileChange(path=name, kind=kind, diff=diff, problem=problems.get(path)))
    return files


def display_name(root: str, path: str) -> str:
    """Bytes that are not UTF-8 are spelled out, since JSON cannot carry them."""
    name = "." if path == root else path.removeprefix(f"{root}/") if root else path
    return os.fsencode(name).decode(errors="backslashreplace")


def _kind(before: State, after: State) -> Literal["added", "changed", "deleted"]:
    if bool(before.mode) == bool(after.mode):
        return "changed"
    return "added" if after.mode else "deleted"
