"""What sandboxes keep in Narya's home. Everything here blocks."""

import hashlib
import os
import shutil
import stat
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from narya.home import Home
from narya.workspace.shell.caches import create_caches

KEPT_DAYS = 30


class Storage:
    def __init__(self, home: Home) -> None:
        self.home = os.path.realpath(home.path)
        self._root = f"{self.home}/{home.sandboxes.name}"
        self.empty_file = f"{self._root}/empty"
        # A file for each set of protected paths that a running command could change.
        self.records = Path(self._root, "running")
        self.aside = Path(self._root, "moved")
        self._lock = threading.Lock()

    def create(self) -> None:
        if not os.access(self.empty_file, os.F_OK):
            os.makedirs(self._root, mode=0o700, exist_ok=True)
            self.records.mkdir(exist_ok=True)
            Path(self.empty_file).touch(0o400)

    def tmp(self, session_id: str, create: bool) -> str | None:
        """The session's /tmp, if it has one."""
        folder = self._folder("sessions", session_id)
        if not (_mark_used(folder) or create):
            return None
        os.makedirs(f"{folder}/tmp", exist_ok=True)
        # Otherwise one command that locks it would stop all that follow.
        os.chmod(f"{folder}/tmp", 0o700)
        return f"{folder}/tmp"

    def caches(self, workspace: str, environment: Mapping[str, str]) -> str:
        folder = self._folder("workspaces", workspace)
        with self._lock:
            if not _mark_used(folder):
                create_caches(f"{folder}/caches", environment)
        return f"{folder}/caches"

    def forget(self, session_id: str) -> None:
        _remove(self._folder("sessions", session_id))

    def prune(self) -> None:
        prune_unused(Path(self._root, "sessions"))
        prune_unused(Path(self._root, "workspaces"))

    def _folder(self, kind: str, key: str) -> str:
        return f"{self._root}/{kind}/{hashlib.sha256(os.fsencode(key)).hexdigest()[:20]}"


def prune_unused(parent: Path) -> None:
    for folder in list(parent.glob("*")):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - KEPT_DAYS * 24 * 3600:
                _remove(str(folder))


def _mark_used(folder: str) -> bool:
    try:
        os.utime(folder)
    except FileNotFoundError:
        return False
    return True


def _remove(folder: str) -> None:
    with suppress(OSError, RecursionError):
        # Under another name, a half-removed folder is not taken for a whole one.
        os.rename(folder, removed := f"{os.path.dirname(folder)}/removed-{os.urandom(8).hex()}")
        # Go makes the folders of its modules read-only.
        for parent, names, _ in os.walk(removed):
            for path in (os.path.join(parent, name) for name in names):
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    os.chmod(path, 0o700)
        shutil.rmtree(removed, ignore_errors=True)
