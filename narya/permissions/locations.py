"""Where a path that a model wrote leads, and where a workspace begins.

Paths are strings here, since `pathlib` would take most of the time of a small read.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

IGNORES_CASE = sys.platform == "darwin"


class Location(NamedTuple):
    """Two absolute paths of one file."""

    written: str
    # With every link resolved.
    real: str

    def joined(self, relative: str) -> "Location":
        """`relative` must have no link in it."""
        return Location(f"{self.written.rstrip('/')}/{relative}", f"{self.real.rstrip('/')}/{relative}")


def locate(path: str, directory: str, user_home: str) -> Location:
    """Raises `ValueError` for text that no path can have, such as a NUL."""
    if path == "~" or path.startswith("~/"):
        path = user_home + path[1:]
    whole = os.path.join(directory, os.path.expanduser(path))
    try:
        real = os.path.realpath(whole)
    except (OSError, RecursionError):
        # A link cannot be read, or the chain is too long. Opening such a path fails too.
        real = whole
    return Location(normalised(whole), normalised(real))


def locate_quickly(path: str, real_directory: str, user_home: str) -> Location:
    """As `locate`, for the many words of a text, most of which name nothing in the directory."""
    if path.startswith(("/", "~")) or os.access(
        f"{real_directory}/{path.partition('/')[0]}", os.F_OK, follow_symlinks=False
    ):
        return locate(path, real_directory, user_home)
    whole = normalised(f"{real_directory}/{path}")
    return locate(whole, "/", user_home) if ".." in path else Location(whole, whole)


def normalised(path: str) -> str:
    # `normpath` keeps two leading slashes, which name the same file as one.
    return "/" + os.path.normpath(path).lstrip("/")


def comparable(path: str) -> str:
    # On macOS, the user's files have a second path that is no link.
    return path.casefold().removeprefix("/system/volumes/data") if IGNORES_CASE else path


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def repository_root(directory: str) -> str | None:
    """The nearest folder with `.git` in it, which is a file in a worktree or a submodule."""
    while not os.path.exists(os.path.join(directory, ".git")):
        directory, name = os.path.split(directory)
        if not name:
            return None
    return directory


def workspace_root(directory: Path) -> Path:
    """The root of the directory's repository or worktree, or else the directory, with links resolved."""
    real = os.path.realpath(directory)
    return Path(repository_root(real) or real)


def home_folder(environment: Mapping[str, str]) -> str:
    """The user's home folder."""
    named = environment.get("HOME", "")
    return normalised(named if os.path.isabs(named) else os.path.expanduser("~"))
