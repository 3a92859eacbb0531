"""What it takes to undo a turn, given the files as they are now. Nothing here writes."""

import os
from collections.abc import Sequence

import trio
from attrs import Factory, define

from narya.workspace.checkpoints.states import (
    ABSENT,
    EDITED,
    FOLDER,
    Change,
    State,
    folders_above,
    problems_of,
    read_state,
)


@define
class Plan:
    # From each path's present state to the one that it gets.
    steps: dict[str, Change] = Factory(dict)
    # Why a path is left alone, or does not go all the way back.
    problems: dict[str, str] = Factory(dict)
    # The paths that have changed since.
    conflicts: set[str] = Factory(set)


def plan_undo(changes: Sequence[Change], *, resuming: bool) -> Plan:
    """`changes` are net, in the order of their paths. `resuming` says that an earlier try was cut short."""
    plan = Plan(problems=problems_of(changes))
    for change in changes:
        trio.from_thread.check_cancelled()
        if plan.problems.get(change.path, EDITED) != EDITED:
            continue
        now = _state_now(change.path)
        if now and now.matches(change.before):
            continue
        if now and (now.matches(change.after) or (resuming and _is_half_done(now, change))):
            plan.steps[change.path] = Change(change.path, now, change.before)
        elif now and now.is_folder and change.after.is_folder and not change.before.mode:
            plan.steps[change.path] = Change(change.path, now, ABSENT)
        else:
            plan.conflicts.add(change.path)
    for step in list(plan.steps.values()):
        if step.after.mode:
            _check_folders_above(plan, step.path)
    for path in sorted(plan.steps, reverse=True):
        _check_is_emptied(plan, plan.steps[path])
    return plan


def _state_now(path: str) -> State | None:
    try:
        return read_state(path)[0]
    except OSError:
        return None


def _is_half_done(now: State, change: Change) -> bool:
    """Undo removes one thing before it puts another in its place, and sets a folder's mode last."""
    return not now.mode or (now.is_folder and (change.before.is_folder or change.after.is_folder))


def _check_folders_above(plan: Plan, path: str) -> None:
    for folder in folders_above(path):
        if step := plan.steps.get(folder):
            if not step.after.is_folder and not (step.before.is_folder and not step.after.mode):
                plan.conflicts.add(folder)
            return
        now = _state_now(folder)
        if now and now.is_folder:
            return
        if now != ABSENT:
            plan.conflicts.add(folder)
            return
        plan.steps[folder] = Change(folder, ABSENT, FOLDER)


def _check_is_emptied(plan: Plan, step: Change) -> None:
    """A folder is removed only if it holds nothing but what undo removes."""
    if not step.before.is_folder or step.after.is_folder:
        return
    try:
        inside = (plan.steps.get(f"{step.path}/{name}") for name in os.listdir(step.path))
        if all(each and not each.after.mode for each in inside):
            return
    except OSError:
        pass
    del plan.steps[step.path]
    if step.after.mode:
        plan.conflicts.add(step.path)
