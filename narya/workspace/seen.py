"""What a lane has seen of files, so that it overwrites nothing that it does not know."""

import os
import stat
from hashlib import blake2b

from narya.workspace.files import Stamp, open_real, stamp_of
from narya.workspace.results import ToolError

# A smaller file is known by its content, so that a formatter that changed nothing costs no second read.
_LARGEST_HASHED = 1024 * 1024


class SeenFiles:
    """Its methods block. Paths are real."""

    def __init__(self) -> None:
        self._versions: dict[str, bytes | Stamp] = {}

    def add(self, path: str, version: bytes | Stamp) -> None:
        self._versions[path] = version

    def add_written(self, path: str, content: bytes, stamp: Stamp) -> None:
        self._versions[path] = _digest(content) if len(content) <= _LARGEST_HASHED else stamp

    def check(self, path: str) -> Stamp | None:
        """The file as it is, or None if there is none. Raises `ToolError` unless it was seen so."""
        try:
            with open_real(path) as (descriptor, status):
                if stat.S_ISDIR(status.st_mode):
                    raise ToolError("It is a folder.")
                if path not in self._versions:
                    raise ToolError(
                        "Nothing was written, because you have not read this file. Read it first."
                    )
                if self._versions[path] != version_of(descriptor, status):
                    raise ToolError(CHANGED)
                return stamp_of(status)
        except FileNotFoundError:
            return None


CHANGED = "Nothing was written, because the file has changed since you read it. Read it again."


def version_of(descriptor: int, status: os.stat_result) -> bytes | Stamp:
    if status.st_size > _LARGEST_HASHED:
        return stamp_of(status)
    return _digest(os.pread(descriptor, status.st_size, 0))


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=16).digest()
