"""A git worktree of its own for a session, and bringing its changes to the user's files."""

from narya.workspace.worktrees.lifecycle import Worktrees
from narya.workspace.worktrees.record import Worktree

__all__ = ["Worktree", "Worktrees"]
