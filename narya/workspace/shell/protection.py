"""Keeping a command from changing protected paths.

One that exists is mounted read-only. A link cannot be, and a mount on an absent path would leave a stub in
the project, so those are watched: what a command puts there is moved aside when it ends.
"""

import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from math import inf
from pathlib import Path

from attrs import define, field

from narya._util.text import printable
from narya.home import open_private
from narya.permissions.locations import is_within
from narya.permissions.protected import protected_paths, writable_folders
from narya.workspace.shell.access import Access

# A command's time starts a little after its record is written.
_SLACK_SECONDS = 5.0


@define
class Protection:
    """The protected paths of some writable folders, as they were before a command ran."""

    read_only: list[str]
    # Where each link led. None stands for a path that was absent.
    watched: dict[str, str | None]
    # By this time on the wall clock, every command that relies on it has ended.
    deadline: float = 0.0
    # Of each read-only path.
    inodes: dict[str, int] = field(factory=dict)

    @classmethod
    def look(cls, access: Access) -> "Protection":
        protection, folders = cls([], {}), writable_folders(access.workspace, access.writable)
        protected = [*protected_paths(access.workspace), *access.read_only] if access.workspace else []
        prefixes = tuple(f"{folder.rstrip('/')}/" for folder in folders)
        for path in protected:
            protection._add(path, folders)
        for path in access.hidden:
            # Narya's home may lie in a writable folder, and what appears in it is the host's own work.
            if path.startswith(prefixes) and not any(path.startswith(f"{top}/") for top in access.hidden):
                protection._add(path, folders)
        return protection

    def _add(self, path: str, folders: Sequence[str]) -> None:
        try:
            if stat.S_ISLNK((status := os.lstat(path)).st_mode):
                self.watched[path] = os.readlink(path)
            else:
                self.read_only.append(path)
                self.inodes[path] = status.st_ino
        except PermissionError:
            # A command may have locked a folder on the way, in order to unlock it in the next sandbox.
            if any(is_within(parent := os.path.dirname(path), folder) for folder in folders):
                self._add(parent, folders)
        except OSError:
            self.watched[path] = None

    def covers(self, path: str) -> bool:
        return any(is_within(path, each) for each in (*self.read_only, *self.watched))

    def first_change(self, later: "Protection") -> str | None:
        """A path that a sandbox which was made from this view does not protect as it now should."""
        changed = (self.watched.items() ^ later.watched.items()) | (
            self.inodes.items() ^ later.inodes.items()
        )
        # A file that is replaced loses its mount, but one in a read-only folder needs none.
        folders = tuple(f"{path}/" for path in self.read_only)
        return min((path for path, _ in changed if not path.startswith(folders)), default=None)

    def record(self, file: Path, seconds: float) -> None:
        """Lets the next host finish the work, if this one is killed."""
        self.deadline = max(self.deadline, time.time() + seconds + _SLACK_SECONDS)
        with open(file, "ab", buffering=0, opener=open_private) as record:
            record.write(json.dumps([self.deadline, self.watched]).encode() + b"\n")


def restore_after_crash(record: Path, aside: Path) -> None:
    with suppress(ValueError, IndexError):
        deadline, watched = json.loads(record.read_bytes().splitlines()[-1])
        # A monitor has no deadline, so its record is touched for as long as it runs.
        restore(watched, aside, max(deadline, record.stat().st_mtime + _SLACK_SECONDS))


def restore(watched: Mapping[str, str | None], aside: Path, deadline: float = inf) -> list[str]:
    """Returns notes of what was done. A change made after the deadline is the user's, and stays."""
    notes = []
    has_no_link = cache(lambda folder: os.path.realpath(folder) == folder)
    for path, link in watched.items():
        if _is_unchanged(path, link) and has_no_link(os.path.dirname(path)):
            continue
        try:
            for note in _restore(path, link, aside, deadline):
                notes.append(note)
        except OSError as error:
            notes.append(f"{path} is protected, and could not be put back: {error.strerror}. Tell the user.")
    return [printable(note) for note in notes]


def _is_unchanged(path: str, link: str | None) -> bool:
    try:
        return os.readlink(path) == link
    except OSError as error:
        return link is None and isinstance(error, FileNotFoundError | NotADirectoryError)


def _restore(path: str, link: str | None, aside: Path, deadline: float) -> Iterator[str]:
    """Goes down by descriptors, since a command may have made a link that leads out of the workspace."""
    with ExitStack() as stack:
        folder, reached = _opened("/", stack), ""
        for name in path.split("/")[1:]:
            reached += f"/{name}"
            _unlock(folder, os.X_OK, stack)
            try:
                entry = _opened(f"{folder}/{name}", stack)
            except (FileNotFoundError, NotADirectoryError):
                break
            status = os.stat(entry)
            if reached == path or stat.S_ISLNK(status.st_mode):
                if status.st_ctime > deadline:
                    return
                _unlock(folder, os.W_OK, stack)
                _unlock(entry, os.W_OK, stack)
                yield (
                    f"{path} is protected, since other programs obey it, so what appeared there was moved to "
                    f"{_move_aside(folder, name, aside)}. To change it, use `write`, `edit` or "
                    "`unsandboxed: true`, which ask the user."
                )
                break
            folder = entry
        if link is not None and reached == path:
            _unlock(folder, os.W_OK, stack)
            os.symlink(link, f"{folder}/{name}")
            yield f"{path} is a protected link, and was put back."


def _opened(path: str, stack: ExitStack) -> str:
    """A path that goes on naming this very file."""
    stack.callback(os.close, file := os.open(path, os.O_PATH | os.O_NOFOLLOW))
    return f"/proc/self/fd/{file}"


def _unlock(folder: str, permission: int, stack: ExitStack) -> None:
    """A command may have taken the owner's permissions away."""
    if stat.S_ISDIR(mode := os.stat(folder).st_mode) and not os.access(folder, permission):
        os.chmod(folder, mode | stat.S_IRWXU)
        stack.callback(os.chmod, folder, mode)


def _move_aside(folder: str, name: str, aside: Path) -> str:
    # A rename in place comes first, since a copy to another disk may be slow or fail.
    inert = f"{folder}/{name}.moved-{os.urandom(4).hex()}"
    os.rename(f"{folder}/{name}", inert)
    try:
        aside.mkdir(mode=0o700, parents=True, exist_ok=True)
        return str(shutil.move(inert, f"{tempfile.mkdtemp(prefix=time.strftime('%F-'), dir=aside)}/{name}"))
    except OSError:
        return os.path.join(os.readlink(folder), os.path.basename(inert))
