"""Opening the very file that was judged, and reading it as text."""

import errno
import io
import os
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from attrs import frozen

HEAD_BYTES = 8192
NO_SIDE_EFFECTS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

# O_PATH needs no permission to list a folder on the way. macOS lacks it.
_ON_THE_WAY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_UTF16_MARKS = {BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}
_OTHER_KINDS = {
    stat.S_IFIFO: "a FIFO",
    stat.S_IFSOCK: "a socket",
    stat.S_IFLNK: "a link that loops or changed",
}


@frozen
class Stamp:
    """What differs once a file has been written or replaced."""

    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def open_parent(path: str, *, make_folders: bool = False) -> Iterator[tuple[int, str]]:
    """The folder of a path whose links are resolved, and the name in it. Raises `OSError`.

    No link is followed at any step, so one that was put there after the path was judged leads nowhere.
    """
    *folders, name = path.split("/")[1:]
    parent = os.open("/", _ON_THE_WAY)
    try:
        for folder in folders:
            if make_folders and not os.access(folder, os.F_OK, dir_fd=parent):
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=parent)
            parent, above = os.open(folder, _ON_THE_WAY, dir_fd=parent), parent
            os.close(above)
        yield parent, name or "."
    finally:
        os.close(parent)


@contextmanager
def open_real(path: str) -> Iterator[tuple[int, os.stat_result]]:
    """Open a file or a folder to read it, following no link. Raises `OSError`."""
    with open_parent(path) as (parent, name):
        # Merely opening a device or a FIFO can have effects.
        status_in(parent, name)
        descriptor = os.open(name, os.O_RDONLY | NO_SIDE_EFFECTS, dir_fd=parent)
    try:
        yield descriptor, _check_kind(os.fstat(descriptor))
    finally:
        os.close(descriptor)


def status_in(parent: int, name: str) -> os.stat_result:
    """Raises `OSError` for anything but a regular file or a folder."""
    return _check_kind(os.stat(name, dir_fd=parent, follow_symlinks=False))


def utf16_encoding(head: bytes) -> str | None:
    """The codec that the byte order mark names. It decodes the mark too, as U+FEFF."""
    return _UTF16_MARKS.get(head[:2])


def is_binary(head: bytes) -> bool:
    """Judged from a file's first bytes, much as git and ripgrep do."""
    return (
        "\0" in head[: len(head) // 2 * 2].decode("utf-16", "replace") if utf16_encoding(head) else 0 in head
    )


def open_text(descriptor: int, head: bytes) -> io.TextIOWrapper:
    """Only a line feed ends a line, so that line numbers agree with those of `search` and git."""
    encoding = "utf-16" if utf16_encoding(head) else "utf-8-sig"
    return open(descriptor, encoding=encoding, errors="replace", newline="\n", closefd=False)


def _check_kind(status: os.stat_result) -> os.stat_result:
    kind = stat.S_IFMT(status.st_mode)
    if kind not in (stat.S_IFREG, stat.S_IFDIR):
        raise OSError(errno.EINVAL, f"it is {_OTHER_KINDS.get(kind, 'a device')}, not a regular file")
    return status
