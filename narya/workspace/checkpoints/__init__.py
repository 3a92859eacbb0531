"""What each turn did to files, and how to put it back.

A workspace has an index: the state of each file at the last scan, with its content in the store. It is
brought up to date before and after a command, and what differs the second time is the command's change.
A write records its one file with no scan.
"""

from narya.workspace.checkpoints.checkpoints import Checkpoints
from narya.workspace.checkpoints.turn import TurnCheckpoint

__all__ = ["Checkpoints", "TurnCheckpoint"]
