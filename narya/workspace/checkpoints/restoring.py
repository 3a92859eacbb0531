"""Taking files from one state to another, following no link. These functions block."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from narya.workspace.checkpoints.states import Change, State, read_state
from narya.workspace.checkpoints.store import Store
from narya.workspace.files import open_parent, open_real, stamp_of
from narya.workspace.saving import save_file


def restore(store: Store, steps: Sequence[Change], before_each: Callable[[str], None]) -> None:
    """`steps` are in the order of their paths. Raises `OSError` and `ToolError`.

    A step that is done already, or half done, is no error.
    """
    for step in steps:
        if step.before.is_folder and read_state(step.path)[0].is_folder:
            before_each(step.path)
            _set_mode(step.path, step.before.mode | stat.S_IRWXU)
    for step in reversed(steps):
        before_each(step.path)
        if _is_in_the_way(step):
            with _writable_parent(step.path) as (parent, name):
                (os.rmdir if step.before.is_folder else os.unlink)(name, dir_fd=parent)
    for step in steps:
        if step.after.mode:
            before_each(step.path)
            _make(store, step)
    for step in reversed(steps):
        if step.after.is_folder:
            before_each(step.path)
            _set_mode(step.path, step.after.mode)


def _is_in_the_way(step: Change) -> bool:
    old, new = step.before, step.after
    # To write through a hard link that the turn made would change the file that it leads to.
    is_new_link = old.shared_inode not in ("", new.shared_inode) and new.can_be_made
    if not is_new_link and (not old.mode or old.has_content_of(new) or old.kind == new.kind == stat.S_IFREG):
        return False
    now = _unchanged(step)
    return bool(now.mode) and not now.matches(new) and not (now.is_folder and new.is_folder)


def _make(store: Store, step: Change) -> None:
    path, new = step.path, step.after
    # This comes before the content is checked, so that no later change is overwritten.
    expected = stamp_of(os.lstat(path)) if os.path.lexists(path) else None
    now = _unchanged(step)
    if now.has_content_of(new):
        if new.kind == stat.S_IFREG and now.mode != new.mode:
            _set_mode(path, new.mode)
        return
    with _writable_parent(path) as (parent, name):
        if new.is_folder:
            os.mkdir(name, stat.S_IRWXU, dir_fd=parent)
        elif new.kind == stat.S_IFLNK:
            os.symlink(store.content(new.digest), name, dir_fd=parent)
        else:
            save_file(path, store.content(new.digest), expected=expected, mode=stat.S_IMODE(new.mode))


def _unchanged(step: Change) -> State:
    now = read_state(step.path)[0]
    if now.mode and not now.has_content_of(step.before) and not now.has_content_of(step.after):
        raise OSError(errno.EBUSY, "something else has just changed it")
    return now


def _set_mode(path: str, mode: int) -> None:
    try:
        with open_real(path) as (descriptor, status):
            if status.st_mode != mode:
                os.fchmod(descriptor, stat.S_IMODE(mode))
    except PermissionError:
        # Its present mode forbids opening it. Older C libraries lack this way.
        with open_parent(path) as (parent, name):
            os.chmod(name, stat.S_IMODE(mode), dir_fd=parent, follow_symlinks=False)


@contextmanager
def _writable_parent(path: str) -> Iterator[tuple[int, str]]:
    with open_parent(path) as (parent, name):
        status = os.fstat(parent)
        if status.st_mode & stat.S_IWUSR or status.st_uid != os.geteuid():
            yield parent, name
            return
        os.chmod(".", stat.S_IMODE(status.st_mode) | stat.S_IWUSR, dir_fd=parent)
        try:
            yield parent, name
        finally:
            os.chmod(".", stat.S_IMODE(status.st_mode), dir_fd=parent)
