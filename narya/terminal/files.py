"""`@path` in a message: completing it, and attaching it if it is an image."""

import heapq
import os
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Thread

from narya.cli.run_input import read_image
from narya.model.messages import ImagePart
from narya.terminal.frames import Item
from narya.workspace.results import ToolError

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MOST_FILES, _MOST_OFFERED = 100_000, 50
_FRESH_SECONDS = 10


def images_in(text: str, directory: str) -> list[ImagePart]:
    """Any other file is only named, and the model reads it under its policy."""
    names = dict.fromkeys(quoted or bare.rstrip(".,;:!?)") for quoted, bare in _MENTION.findall(text))
    paths = [_path(directory, name) for name in names if name.lower().endswith(_IMAGE_SUFFIXES)]
    return [read_image(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113


class Files:
    """Matches are found in a thread, so the menu shows the previous ones until `redraw` is called."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw, self._is_searching = redraw, False
        self._found: tuple[tuple[str, str], list[Item]] = (("", ""), [])

    def matching(self, directory: str, word: str) -> list[Item]:
        query, items = self._found
        if query == (directory, word):
            return items
        if not self._is_searching:
            self._is_searching = True
            Thread(target=self._search, args=[directory, word], daemon=True).start()
        return [each for each in items if _typed(word).lower() in each.label.lower()]

    def _search(self, directory: str, word: str) -> None:
        names: list[str] = []
        with suppress(OSError, ValueError, ToolError):
            if (typed := _typed(word)).startswith(("/", "~", "./", "../")):
                names = _in_folder(directory, typed)
            else:
                names = _best(
                    _project_files(directory, int(time.monotonic() / _FRESH_SECONDS)), typed.lower()
                )
        items = [Item(_mention(name), name) for name in names if name.isprintable() and '"' not in name]
        self._found, self._is_searching = ((directory, word), items), False
        self._redraw()


def _typed(word: str) -> str:
    return word[1:].removeprefix('"')


def _mention(name: str) -> str:
    if " " not in name:
        return f"@{name}"
    return f'@"{name}' if name.endswith("/") else f'@"{name}"'


def _path(directory: str, name: str) -> Path:
    # Unlike pathlib, this leaves the name of an unknown user as it is.
    return Path(directory, os.path.expanduser(name))  # noqa: PTH111


def _in_folder(directory: str, typed: str) -> list[str]:
    folder, slash, start = typed.rpartition("/")
    with os.scandir(_path(directory, folder + slash)) as entries:
        found = (each for each in entries if each.name.startswith(start))
        names = [folder + slash + each.name + "/" * each.is_dir() for each in islice(found, _MOST_FILES)]
    return heapq.nsmallest(_MOST_OFFERED, names)


def _best(names: list[str], typed: str) -> list[str]:
    """Those that have its letters in order. First come those that have it whole, and in their last part."""
    in_order = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in typed))

    def rank(name: str) -> tuple[bool, bool, bool, int, str]:
        last = (lower := name.lower()).rpartition("/")[2]
        return not last.startswith(typed), typed not in last, typed not in lower, len(name), name

    return heapq.nsmallest(_MOST_OFFERED, (name for name in names if in_order.match(name.lower())), rank)


@lru_cache(1)
def _project_files(directory: str, _period: int) -> list[str]:
    """Those that git does not ignore."""
    from narya.workspace.ripgrep import program

    command = [program(), "--no-config", "--files", "--hidden", "--glob=!.git"]
    with subprocess.Popen(
        command, cwd=directory, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        names = [os.fsdecode(line[:-1]) for line in islice(process.stdout or (), _MOST_FILES)]
        process.kill()
    return names
