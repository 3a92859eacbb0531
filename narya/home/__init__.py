"""Where a host keeps its files, and how they stay the owner's alone."""

import os
import stat
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from narya.errors import NaryaError, Problem

HomeLike: TypeAlias = str | os.PathLike[str]

_SOCKET_PATH_BYTES = 107 if sys.platform == "linux" else 103


class Home:
    """The paths of one home: `path`, else $NARYA_HOME, else `narya` in the user's config folder."""

    def __init__(self, path: HomeLike | None = None) -> None:
        default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "narya")
        self.path = Path(path or os.environ.get("NARYA_HOME") or default)
        try:
            self.path = self.path.expanduser().absolute()
        except RuntimeError:
            raise self.unusable(f"{self.path.parts[0]} is no user's folder") from None
        self.config = self.path / "config.toml"
        self.variables = self.path / ".env"
        self.socket = self.path / "narya.sock"
        self.bridge_socket = self.path / "mcp.sock"
        self.lock = self.path / "host.lock"
        self.store = self.path / "narya.db"
        self.registration = self.path / "host.json"
        self.results = self.path / "results"
        self.packages = self.path / "packages"
        self.monitors = self.path / "monitors"
        self.checkpoints = self.path / "checkpoints"
        self.worktrees = self.path / "worktrees"
        self.sandboxes = self.path / "sandboxes"
        self.logs = self.path / "logs"
        self.host_log = self.logs / "host.log"
        self.server_logs = self.logs / "servers"

    def __fspath__(self) -> str:
        return str(self.path)

    def check(self) -> None:
        """Refuse a home that no host could serve from, or that is somebody else's."""
        length = len(bytes(self.socket))
        if length > _SOCKET_PATH_BYTES:
            raise self.unusable(
                f"its socket path is too long ({length} bytes, where this system allows {_SOCKET_PATH_BYTES})"
            )
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return
        except OSError as error:
            raise self.unusable(str(error.strerror)) from error
        if not stat.S_ISDIR(status.st_mode):
            raise self.unusable("it is not a folder")
        if status.st_uid != os.geteuid():
            raise self.unusable("another user owns it")
        if status.st_mode & stat.S_ISVTX:
            raise self.unusable("it is a folder shared between users")
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            self._check_contents()

    def _check_contents(self) -> None:
        """Making the folder private would not remove a config, a socket or a link that was planted in it."""
        for path in chain(self.path.glob("*"), self.logs.glob("*"), self.server_logs.glob("*")):
            with suppress(FileNotFoundError):
                if path.lstat().st_uid != os.geteuid():
                    raise self.unusable(f"others may write in it, and another user owns {path.name}")

    def create(self) -> None:
        self.check()
        try:
            # `parents=True` would go by the umask, and whoever may write in a parent can swap the home.
            missing = [parent for parent in reversed(self.path.parents) if not parent.exists()]
            for folder in (*missing, self.path, self.logs, self.server_logs):
                folder.mkdir(mode=0o700, exist_ok=True)
                folder.chmod(0o700)
        except OSError as error:
            raise self.unwritable(error) from error

    def unwritable(self, error: OSError) -> NaryaError:
        return NaryaError(
            Problem.BAD_HOME,
            f"Cannot write in Narya's home {self.path}: {error.strerror}. "
            "Check the disk's space and permissions, or choose another with --home or NARYA_HOME.",
        )

    def unusable(self, cause: str) -> NaryaError:
        return NaryaError(
            Problem.BAD_HOME,
            f"{self.path} cannot be Narya's home: {cause}. Choose another with --home or NARYA_HOME.",
        )


def working_directory() -> str | None:
    """None if it has been deleted."""
    with suppress(FileNotFoundError):
        return str(Path.cwd())
    return None


def current_directory() -> str:
    if (directory := working_directory()) is None:
        raise NaryaError(
            Problem.INVALID_REQUEST, "The current directory no longer exists. Change to another."
        )
    return directory


def open_private(path: HomeLike, flags: int) -> int:
    """An `opener` for `open`, which creates the file owner-only."""
    return os.open(path, flags | os.O_CLOEXEC, 0o600)


def is_still_at(path: Path, file: os.stat_result) -> bool:
    """False only on proof that the file was deleted or replaced."""
    try:
        return os.path.samestat(path.stat(), file)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def replace_private(path: Path, content: bytes) -> None:
    """Write an owner-only file so that a reader sees all of the old content or all of the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=open_private) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
