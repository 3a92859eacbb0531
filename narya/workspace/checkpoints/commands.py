"""A running command, and which changes are its work."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from attrs import Factory, define

from narya.workspace.checkpoints.ignoring import Rules
from narya.workspace.checkpoints.scanning import TICK_NS
from narya.workspace.checkpoints.states import Change, Doubt, folders_above
from narya.workspace.checkpoints.store import Turn

# How long after its last heartbeat a host, or a command of its, may still have been running.
_AFTER_HEARTBEAT_NS = 2_000_000_000


@define(eq=False)
class Command:
    turn: Turn
    # As they were at the turn's first scan.
    rules: Rules | None = None
    started_ns: int = Factory(time.time_ns)
    # Whether changes are put down to it, which begins after the scan before it.
    running: bool = False
    # Only for a command of a host that was killed.
    last_heartbeat_ns: int | None = None
    # The ignored folders that the turn's commands made. Deleting one loses nothing that was there before.
    made_uncovered: set[str] = Factory(set)


def attribute(running: Sequence[Command], change: Change) -> dict[Turn, Change]:
    if len({command.turn.session for command in running}) > 1:
        change = change._replace(doubt=Doubt.SHARED)
    changes = {}
    for command in running:
        if own := _as_change_of(command, change):
            changes[command.turn] = own
    return changes


def _as_change_of(command: Command, change: Change) -> Change | None:
    if command.last_heartbeat_ns is not None:
        late_by = _changed_ns(change.path) - command.last_heartbeat_ns
        if late_by > _AFTER_HEARTBEAT_NS and change.after.mode:
            return None
        if late_by >= 0:
            return change._replace(doubt=Doubt.CRASHED)
    is_new_here = change.after.was_too_large and not change.before.has_content_of(change.after)
    if is_new_here and change.after.modified_ns < command.started_ns - TICK_NS:
        return change._replace(doubt=Doubt.MOVED)
    return change


def _changed_ns(path: str) -> int:
    """For a path that is gone, the last change to the nearest folder that is left."""
    for each in (path, *folders_above(path)):
        with suppress(OSError):
            return os.lstat(each).st_ctime_ns
    return time.time_ns()
