"""The end of a monitor's output, in files that are named by their offset. Everything here blocks."""

import os
import shutil
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from narya._util import limits
from narya.home import open_private

_FILES = 8
_KEPT_SECONDS = 7 * 24 * 3600


class KeptOutput:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Of the last file.
        self._start = self._size = 0

    def add(self, lines: bytes) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._size + len(lines) > limits.MONITOR_OUTPUT_BYTES // _FILES:
            self._start, self._size = self._start + self._size, 0
            for start in self._starts()[: 1 - _FILES]:
                (self._folder / str(start)).unlink()
        with open(self._folder / str(self._start), "ab", opener=open_private) as file:
            self._size += file.write(lines)

    def read(self, offset: int) -> tuple[int, bytes]:
        """The first whole lines that are kept from there on, with their offset."""
        starts = self._starts()
        for start in [each for each in starts if each <= offset][-1:] + [
            each for each in starts if each > offset
        ]:
            with suppress(FileNotFoundError):
                content = (self._folder / str(start)).read_bytes()
                if lines := content[max(offset - start, 0) : content.rfind(b"\n") + 1]:
                    return max(offset, start), lines
        return offset, b""

    def mark_ended(self) -> None:
        with suppress(OSError):
            os.utime(self._folder)

    def _starts(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())


def prune(root: Path, running: Container[str]) -> None:
    for folder in root.glob("*"):
        with suppress(OSError):
            if folder.name not in running and folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
