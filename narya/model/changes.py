"""What a session did to files."""

from typing import Literal

from attrs import frozen

from narya.model.common import described, optional


@frozen(kw_only=True)
class FileChange:
    """How one file differs."""

    path: str = described("From the workspace's root, or absolute for a file outside it.")
    kind: Literal["added", "changed", "deleted"] = described("What happened to it.")
    diff: str | None = optional("A unified diff. Absent if the file is binary or large.")
    problem: str | None = optional("Why it cannot be put back, if it cannot.")


@frozen(kw_only=True)
class Changes:
    """The files that a turn, an undo or a worktree changed."""

    id: str | None = optional("The turn or the undo. Pass it as `turnId` to undo these changes.")
    files: list[FileChange] = described("In the order of their paths.")
