"""Finding the other names of a file, which only a walk of the folders can do."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from time import monotonic

_SECONDS = 2.0
_MOST_IN_A_PRIVATE_FOLDER = 200

FileId = tuple[int, int]


def id_of(status: os.stat_result) -> FileId:
    return status.st_dev, status.st_ino


def files_with_several_names(path: str) -> Iterator[FileId]:
    """Of a file, or among the first entries of a folder, which is where credentials lie."""
    paths = [path]
    if os.path.isdir(path):
        paths = [entry.path for entry in islice(_walk(path), _MOST_IN_A_PRIVATE_FOLDER)]
    for each in paths:
        with suppress(OSError):
            if (status := os.stat(each)).st_nlink > 1 and not os.path.isdir(each):
                yield id_of(status)


def names_in(folder: str, files: Collection[FileId]) -> Iterator[tuple[str, FileId]]:
    """In a huge folder, only those that are found in time."""
    deadline, inodes = monotonic() + _SECONDS, {inode for _, inode in files}
    for entry in _walk(folder):
        if monotonic() > deadline:
            return
        if entry.inode() in inodes:
            with suppress(OSError):
                if (file := id_of(entry.stat(follow_symlinks=False))) in files:
                    yield entry.path, file


def _walk(top: str) -> Iterator[os.DirEntry[str]]:
    """The shallowest first, following no link."""
    folders = deque([top])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
