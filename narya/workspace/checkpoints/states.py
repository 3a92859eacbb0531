"""What is at a path, and how a series of changes to it adds up."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from enum import Enum
from hashlib import sha256
from typing import NamedTuple

from narya.workspace.checkpoints import limits
from narya.workspace.files import NO_SIDE_EFFECTS, open_parent

_NOT_KEPT = "It was too large to keep, or could not be read."
_NOT_A_FILE = "It was a FIFO, a socket or a device."
EDITED = "Somebody else changed it between two of the turn's calls, so it goes back only to their version."


class State(NamedTuple):
    # With the kind of file, as in `st_mode`. Zero if nothing is there.
    mode: int = 0
    # Names a file's content or a link's target in the store. Empty if that was not kept.
    digest: bytes = b""
    # "inode:size:mtime" of a regular file, which stands in for content that was not kept.
    fingerprint: str = ""
    # The inode of a regular file that has several names, or else empty.
    shared_inode: str = ""

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)

    @property
    def modified_ns(self) -> int:
        return int(self.fingerprint.rpartition(":")[2])

    @property
    def is_folder(self) -> bool:
        return self.kind == stat.S_IFDIR

    @property
    def was_too_large(self) -> bool:
        """Or could not be read."""
        return bool(self.fingerprint) and not self.digest

    @property
    def can_be_made(self) -> bool:
        return bool(self.digest) or self.is_folder or not self.mode

    def has_content_of(self, other: "State") -> bool:
        if self.digest and other.digest:
            return (self.kind, self.digest) == (other.kind, other.digest)
        return (self.kind, self.fingerprint) == (other.kind, other.fingerprint)

    def matches(self, other: "State") -> bool:
        return self.mode == other.mode and self.has_content_of(other)


ABSENT = State()
FOLDER = State(stat.S_IFDIR | stat.S_IRWXU)
# Matches no real file.
UNKNOWN = State(stat.S_IFREG, b"", "unknown")


class Doubt(Enum):
    """Why undo leaves a path alone. The store holds the names."""

    SHARED = "Another session's command was running when it changed, so it may be that session's change."
    CRASHED = "The host stopped during the call, so it is not known who changed it."
    MOVED = "It is too large to keep, and may be the only copy of something that was there before."
    NOT_COVERED = "It was deleted, and no copy is kept of ignored folders or of .git."
    MISSED = "What a command did here could not all be recorded."


class Change(NamedTuple):
    path: str
    before: State
    after: State
    doubt: Doubt | None = None
    # Whether `before` is what somebody else left between two of the turn's calls.
    edited: bool = False


class StateReader(ExitStack):
    """Reads many paths, and opens a folder once for each run of paths in it."""

    _folder: str | None = None
    _descriptor = -1

    def read(self, path: str, most_bytes: int) -> tuple[State, bytes | None]:
        """No link is followed, so a path that leads through one is absent. Raises `OSError`."""
        folder, _, name = path.rpartition("/")
        try:
            if folder != self._folder:
                self._folder = None
                self.close()
                self._descriptor, _ = self.enter_context(open_parent(path))
                self._folder = folder
            status = os.stat(name, dir_fd=self._descriptor, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                target = os.fsencode(os.readlink(name, dir_fd=self._descriptor))
                return state_of(status, target), target
            if stat.S_ISREG(status.st_mode) and status.st_size <= most_bytes:
                with suppress(PermissionError), open(name, "rb", opener=self._open) as file:
                    content = file.read(status.st_size) or b""
                    return state_of(status, content), content
            return state_of(status), None
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT, None

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | NO_SIDE_EFFECTS, dir_fd=self._descriptor)


def read_state(path: str, most_bytes: int = limits.FILE_BYTES) -> tuple[State, bytes | None]:
    with StateReader() as reader:
        return reader.read(path, most_bytes)


def state_of(status: os.stat_result, content: bytes | None = None) -> State:
    is_file = stat.S_ISREG(status.st_mode)
    fingerprint = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}" if is_file else ""
    shared_inode = str(status.st_ino) if is_file and status.st_nlink > 1 else ""
    return State(status.st_mode, b"" if content is None else digest_of(content), fingerprint, shared_inode)


def digest_of(content: bytes) -> bytes:
    return sha256(content).digest()


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, without the root of the file system."""
    while path := path.rpartition("/")[0]:
        yield path


def net_changes(changes: Iterable[Change], *, of_one_turn: bool) -> list[Change]:
    """One change for each path that differs in the end, in the order of the paths."""
    net: dict[str, Change] = {}
    for change in changes:
        earlier = net.get(change.path)
        if earlier is None:
            net[change.path] = change
        elif of_one_turn and not earlier.doubt and _edited_between(earlier, change):
            net[change.path] = change._replace(edited=True)
        else:
            net[change.path] = earlier._replace(after=change.after, doubt=earlier.doubt or change.doubt)
    kept = (change for change in net.values() if change.edited or not change.before.matches(change.after))
    return sorted(kept, key=lambda change: change.path)


def problems_of(changes: Sequence[Change]) -> dict[str, str]:
    """Why undo cannot put back some of a turn's net changes, by path."""
    # After `gzip big` or `mv big other`, the new file is all that is left of the old one.
    lost_content = any(c.before.was_too_large and not c.before.has_content_of(c.after) for c in changes)
    problems = {}
    for path, before, after, doubt, edited in changes:
        is_replaced = not before.has_content_of(after)
        if doubt:
            problems[path] = doubt.value
        elif is_replaced and not before.can_be_made:
            problems[path] = _NOT_KEPT if before.fingerprint else _NOT_A_FILE
        elif is_replaced and lost_content and after.was_too_large:
            problems[path] = Doubt.MOVED.value
        elif edited:
            problems[path] = EDITED
    return problems


def _edited_between(earlier: Change, later: Change) -> bool:
    # Calls that overlap may both have seen the same state before them.
    return not (later.before.matches(earlier.after) or later.before.matches(earlier.before))
