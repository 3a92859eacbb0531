"""Replacing or removing the very file that was judged. These functions block.

New content is written to a draft, which takes the file's name in one step. Where a draft cannot stand in for
the file, the file is written in place, and its old content is put back if that fails.
"""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from narya.workspace.files import NO_SIDE_EFFECTS, Stamp, open_parent, stamp_of, status_in
from narya.workspace.results import ToolError

_CHUNK = 1024 * 1024
_MOST_IN_MEMORY = 64 * _CHUNK
_CHANGED = "Something else has just changed the file, so it was left as it is. Read it again."
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.ENOTSUP)


def save_file(
    real_path: str, content: bytes | Iterable[bytes], *, expected: Stamp | None, mode: int | None = None
) -> Stamp:
    """Raises `ToolError` and `OSError`, with the file as it was.

    `expected` is the stamp of the file that is replaced, or None if there must be none. A read-only file is
    refused, unless its `mode` is being set too.
    """
    chunks = [content] if isinstance(content, bytes) else content
    with ExitStack() as stack:
        parent, name = _enter_parent(stack, real_path, make_folders=expected is None)
        old = _check_unchanged(parent, name, expected)
        if old and mode is None:
            check_writable(parent, name, old)
        if draft := _draft_for(stack, parent, name, old, mode):
            draft.fill(chunks, stat.S_IMODE(old.st_mode) if old and mode is None else mode)
            _check_unchanged(parent, name, expected)
            try:
                return draft.rename(name)
            except OSError as error:
                # A file that is mounted by itself, as in a container, cannot be replaced.
                if error.errno != errno.EBUSY:
                    raise
            chunks = _chunks(draft.descriptor)
        return _write_in_place(parent, name, chunks, expected, mode)


def remove_file(real_path: str, expected: Stamp) -> None:
    """Raises `ToolError` and `OSError`, with the file as it was."""
    with ExitStack() as stack:
        parent, name = _enter_parent(stack, real_path, make_folders=False)
        _check_unchanged(parent, name, expected)
        os.unlink(name, dir_fd=parent)


def check_writable(parent: int, name: str, status: os.stat_result) -> None:
    # The mode is looked at too, since the system lets root write to any file.
    if not status.st_mode & 0o222 or not os.access(name, os.W_OK, dir_fd=parent):
        raise ToolError("The file is read-only, so it was left as it is. Ask the user if it may be changed.")


class _Draft:
    """Where the file system allows, it has no name until it is complete, so a crash leaves nothing behind."""

    def __init__(self, parent: int, mode: int) -> None:
        self._parent = parent
        self._name = f".narya-{os.urandom(8).hex()}"
        try:
            self.descriptor = os.open(".", os.O_RDWR | getattr(os, "O_TMPFILE", 0), mode, dir_fd=parent)
        except OSError:
            self.descriptor = os.open(self._name, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)

    def fill(self, chunks: Iterable[bytes], mode: int | None) -> None:
        _overwrite(self.descriptor, chunks, mode)

    def rename(self, name: str) -> Stamp:
        if not os.fstat(self.descriptor).st_nlink:
            os.link(f"/proc/self/fd/{self.descriptor}", self._name, dst_dir_fd=self._parent)
        os.rename(self._name, name, src_dir_fd=self._parent, dst_dir_fd=self._parent)
        return stamp_of(os.fstat(self.descriptor))

    def close(self) -> None:
        os.close(self.descriptor)
        with suppress(FileNotFoundError):
            os.unlink(self._name, dir_fd=self._parent)


def _enter_parent(stack: ExitStack, path: str, *, make_folders: bool) -> tuple[int, str]:
    try:
        return stack.enter_context(open_parent(path, make_folders=make_folders))
    except FileNotFoundError:
        raise ToolError(_CHANGED) from None


def _check_unchanged(parent: int, name: str, expected: Stamp | None) -> os.stat_result | None:
    try:
        status = status_in(parent, name)
    except FileNotFoundError:
        status = None
    if status and stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if (stamp_of(status) if status else None) != expected:
        raise ToolError(_CHANGED)
    return status


def _draft_for(
    stack: ExitStack, parent: int, name: str, old: os.stat_result | None, mode: int | None
) -> _Draft | None:
    """None if the file would lose its other names, its owner or its extended attributes."""
    # Python cannot read extended attributes on macOS.
    if old and (old.st_nlink > 1 or not hasattr(os, "listxattr")):
        return None
    try:
        draft = _Draft(parent, 0o666 if old is None and mode is None else 0o600)
        stack.callback(draft.close)
        if old:
            source = os.open(name, os.O_RDONLY | NO_SIDE_EFFECTS, dir_fd=parent)
            stack.callback(os.close, source)
            os.fchown(draft.descriptor, old.st_uid, old.st_gid)
            _copy_attributes(source, draft.descriptor)
    except OSError as error:
        if old and error.errno in _NOT_ALLOWED:
            return None
        raise
    return draft


def _copy_attributes(source: int, target: int) -> None:
    wanted, inherited = _attributes(source), _attributes(target)
    for key in inherited.keys() - wanted.keys():
        os.removexattr(target, key)
    for key, value in wanted.items() - inherited.items():
        os.setxattr(target, key, value)


def _attributes(descriptor: int) -> dict[str, bytes]:
    try:
        return {key: os.getxattr(descriptor, key) for key in os.listxattr(descriptor)}
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise


def _write_in_place(
    parent: int, name: str, chunks: Iterable[bytes], expected: Stamp | None, mode: int | None
) -> Stamp:
    with ExitStack() as stack:
        new = stack.enter_context(_spooled(chunks))
        descriptor = os.open(name, os.O_RDWR | NO_SIDE_EFFECTS, dir_fd=parent)
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        if stamp_of(status) != expected:
            raise ToolError(_CHANGED)
        old = stack.enter_context(_spooled(_chunks(descriptor)))
        try:
            _overwrite(descriptor, iter(lambda: new.read(_CHUNK), b""), mode)
        except OSError:
            # The old content still has its blocks, so it fits on a full disk.
            _overwrite(descriptor, iter(lambda: old.read(_CHUNK), b""), None)
            raise
        return stamp_of(os.fstat(descriptor))


def _overwrite(descriptor: int, chunks: Iterable[bytes], mode: int | None) -> None:
    os.lseek(descriptor, 0, os.SEEK_SET)
    with open(descriptor, "wb", closefd=False) as file:
        file.writelines(chunks)
        file.truncate()
    # This comes last, since a write clears the set-user-ID bit.
    if mode is not None and mode != stat.S_IMODE(os.fstat(descriptor).st_mode):
        os.fchmod(descriptor, mode)
    os.fsync(descriptor)


def _chunks(descriptor: int) -> Iterable[bytes]:
    return (os.pread(descriptor, _CHUNK, at) for at in range(0, os.fstat(descriptor).st_size, _CHUNK))


def _spooled(chunks: Iterable[bytes]) -> IO[bytes]:
    file = SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
    for chunk in chunks:
        file.write(chunk)
    file.seek(0)
    return file
