"""Opening the very file that was judged, and reading it as text."""

import errno
import io
import os
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager

HEAD_BYTES = 8192

# O_PATH needs no permission to list a folder on the way. macOS lacks it.
_ON_THE_WAY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_UTF16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)
_OTHER_KINDS = {
    stat.S_IFIFO: "a FIFO",
    stat.S_IFSOCK: "a socket",
    stat.S_IFLNK: "a link that loops or changed",
}


@contextmanager
def open_real(path: str) -> Iterator[tuple[int, os.stat_result]]:
    """Open a file or a folder by a path whose links are resolved. Raises `OSError`.

    No link is followed at any step, so one that was put there after the path was judged leads nowhere.
    """
    *folders, name = path.split("/")[1:]
    parent = os.open("/", _ON_THE_WAY)
    try:
        for folder in folders:
            parent, above = os.open(folder, _ON_THE_WAY, dir_fd=parent), parent
            os.close(above)
        # Merely opening a device or a FIFO can have effects.
        _check_kind(os.stat(name or ".", dir_fd=parent, follow_symlinks=False))
        descriptor = os.open(name or ".", _TO_READ, dir_fd=parent)
    finally:
        os.close(parent)
    try:
        yield descriptor, _check_kind(os.fstat(descriptor))
    finally:
        os.close(descriptor)


def is_binary(head: bytes) -> bool:
    """Judged from a file's first bytes, much as git and ripgrep do."""
    return "\0" in head[: len(head) // 2 * 2].decode("utf-16", "replace") if _is_utf16(head) else 0 in head


def open_text(descriptor: int, head: bytes) -> io.TextIOWrapper:
    """Only a line feed ends a line, so that line numbers agree with those of `search` and git."""
    encoding = "utf-16" if _is_utf16(head) else "utf-8-sig"
    return open(descriptor, encoding=encoding, errors="replace", newline="\n", closefd=False)


def _is_utf16(head: bytes) -> bool:
    return head.startswith(_UTF16_MARKS)


def _check_kind(status: os.stat_result) -> os.stat_result:
    kind = stat.S_IFMT(status.st_mode)
    if kind not in (stat.S_IFREG, stat.S_IFDIR):
        raise OSError(errno.EINVAL, f"it is {_OTHER_KINDS.get(kind, 'a device')}, not a regular file")
    return status
