"""Where each server was last used or added, which is where it runs while nobody uses it."""

import os
from contextlib import suppress
from pathlib import Path

from narya.home import Home, HomeLike, replace_private
from narya.home.logs import server_log_path


def remember(home: Home, server: str, directory: HomeLike | None) -> None:
    """None stands for the user's home folder. A full disk only means that an older place is kept."""
    path = _path(home, server)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        replace_private(path, os.fsencode(directory or ""))


def recall(home: Home, server: str) -> str | None:
    """None if it has no such directory, or that has been deleted."""
    with suppress(OSError, ValueError):
        directory = os.fsdecode(_path(home, server).read_bytes())
        if directory.startswith("/") and Path(directory).is_dir():
            return directory
    return None


def _path(home: Home, server: str) -> Path:
    return home.path / "last-used" / server_log_path(home, server).stem
