"""What the host remembers of a worktree. It is kept beside the worktree, where a model cannot write."""

import json
from pathlib import Path
from typing import Literal

import trio
from attrs import asdict, frozen

from narya.home import replace_private
from narya.workspace.blocking import in_thread


@frozen
class Worktree:
    root: str
    # The session's directory, as a folder of the worktree.
    directory: str
    branch: str


@frozen(kw_only=True)
class Record:
    root: str
    branch: str
    setup: str | None
    # The root of the user's own files, and the session's directory from there.
    repository: str
    subfolder: str
    # The repository's git folder, and the worktree's own inside it. The `.git` file is never asked again.
    common_dir: str
    git_dir: str = ""
    # The commit that the branch began at.
    start: str
    # The snapshot that changes are measured from: the files after setup, or at the last apply.
    base: str = ""
    # While it is "absent", whatever is at `root` is half made or half removed, and holds no work.
    stage: Literal["absent", "needs-setup", "ready"] = "absent"

    @property
    def worktree(self) -> Worktree:
        return Worktree(self.root, str(Path(self.root, self.subfolder)), self.branch)

    @property
    def state(self) -> Path:
        return _state_folder(self.root)

    def is_present(self) -> bool:
        return self.stage != "absent" and _exists(self.root)

    async def save(self) -> None:
        # A thread that was left behind could write it after a later one.
        with trio.CancelScope(shield=True):
            await in_thread(self._write)

    def _write(self) -> None:
        for folder in (self.state.parent, self.state):
            folder.mkdir(mode=0o700, exist_ok=True)
        replace_private(self.state / "record.json", json.dumps(asdict(self)).encode())


def load_record(root: str) -> Record:
    """Raises `OSError`."""
    path = _state_folder(root) / "record.json"
    try:
        return Record(**json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise OSError(f"{path} is damaged") from error


def _state_folder(root: str) -> Path:
    return Path(f"{root}.state")


def _exists(path: str) -> bool:
    """False only on proof, since a worktree that is missing gets replaced."""
    try:
        Path(path).lstat()
    except FileNotFoundError:
        return False
    return True
