"""Choosing the turn to undo, and undoing it. These functions block, in a thread of trio's."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress

import trio

from narya._util.text import count, printable
from narya.errors import NaryaError, Problem
from narya.model.changes import Changes
from narya.workspace.checkpoints.describing import describe, display_name
from narya.workspace.checkpoints.planning import Plan, plan_undo
from narya.workspace.checkpoints.recorder import Claim, Recorder
from narya.workspace.checkpoints.restoring import restore
from narya.workspace.checkpoints.states import Change, State, net_changes, read_state
from narya.workspace.checkpoints.store import Store, Turn
from narya.workspace.results import ToolError

_NAMED_FILES = 20


def undo(recorder: Recorder, session_id: str, turn_id: str | None, dry_run: bool) -> Changes:
    store = recorder.store
    turns = {turn.id: turn for turn in store.turns(session_id)}
    turn, changes = _choose(store, turns, turn_id)
    unfinished = next((each for each in turns.values() if each.undoes == turn.id and not each.undone), None)
    plan = plan_undo(changes, resuming=unfinished is not None)
    if plan.conflicts:
        raise _conflict(turn, plan)

    def content_of(path: str, state: State) -> bytes:
        return store.content(state.digest) if store.has(state.digest) else read_state(path)[1] or b""

    steps = sorted(plan.steps.values(), key=lambda step: step.path)
    left = (c for c in changes if c.path in plan.problems and c.path not in plan.steps)
    unread = [Change(c.path, c.after._replace(digest=b""), c.before._replace(digest=b"")) for c in left]
    # A damaged copy is found before any file is touched.
    for digest in {step.after.digest for step in steps} - {b""}:
        trio.from_thread.check_cancelled()
        store.content(digest)
    files = describe(turn.root, [*steps, *unread], plan.problems, content_of)
    if dry_run:
        return Changes(id=turn.id, files=files)
    record = unfinished or Turn(session_id, str(uuid.uuid4()), turn.root, undoes=turn.id)
    _carry_out(recorder, record, steps, is_new=unfinished is None)
    _mark_undone(store, turns, turn)
    return Changes(id=record.id, files=files)


def pruned() -> NaryaError:
    return NaryaError(
        Problem.NO_CHECKPOINT, "That turn's checkpoint has been pruned, for its age or for room."
    )


def _choose(store: Store, turns: Mapping[str, Turn], turn_id: str | None) -> tuple[Turn, list[Change]]:
    for turn in reversed(list(turns.values())):
        if turn.id == turn_id or (turn_id is None and not turn.undone and not turn.undoes):
            if turn.pruned:
                raise pruned()
            if turn.undone:
                raise NaryaError(Problem.NO_CHECKPOINT, "That turn has been undone already.")
            if changes := net_changes(store.changes(turn), of_one_turn=not turn.undoes):
                return turn, changes
    cause = "that turn changed no file" if turn_id else "no turn of the session has changes left"
    raise NaryaError(Problem.NO_CHECKPOINT, f"There is nothing to undo: {cause}.")


def _conflict(turn: Turn, plan: Plan) -> NaryaError:
    names = [printable(display_name(turn.root, path)) for path in sorted(plan.conflicts)[:_NAMED_FILES]]
    more = len(plan.conflicts) - len(names)
    listed = ", ".join(names) + (f" and {more:,} more" if more else "")
    return NaryaError(
        Problem.FILES_CHANGED,
        f"Nothing was undone, because {count(len(plan.conflicts), 'file')} changed after the turn: {listed}.",
    )


def _carry_out(recorder: Recorder, record: Turn, steps: Sequence[Change], *, is_new: bool) -> None:
    store = recorder.store
    claim = Claim()
    recorder.claims.add(claim)
    try:
        recorder.claim(claim, {step.path for step in steps})
        _record(store, record, steps)
        _restore_all_or_nothing(store, record, steps, is_new)
    finally:
        recorder.release(claim)
        recorder.claims.discard(claim)


def _record(store: Store, record: Turn, steps: Sequence[Change]) -> None:
    """What undo is about to overwrite, so that it can be undone in turn."""
    with store.transaction():
        for step in steps:
            if step.before.digest and not store.has(step.before.digest):
                state, content = read_state(step.path)
                store.keep({} if content is None else {state.digest: content})
        store.record(record, steps)


def _restore_all_or_nothing(store: Store, record: Turn, steps: Sequence[Change], is_new: bool) -> None:
    path = ""

    def before_each(next_path: str) -> None:
        nonlocal path
        path = next_path
        trio.from_thread.check_cancelled()

    try:
        restore(store, steps, before_each)
    except (OSError, ToolError) as error:
        outcome = "Some files have been put back. Undo again to finish."
        cause = error.strerror if isinstance(error, OSError) else "something else has just changed it"
        with suppress(OSError, ToolError, NaryaError):
            reverse = [
                Change(each, new, old) for each, old, new, _, _ in steps if each != path or _gone(each)
            ]
            restore(store, reverse, lambda _: None)
            if is_new:
                store.forget(record)
                outcome = "Nothing was undone."
        name = printable(display_name(record.root, path))
        raise NaryaError(Problem.FILES_CHANGED, f"Cannot put back {name}: {cause}. {outcome}") from error


def _gone(path: str) -> bool:
    return not read_state(path)[0].mode


def _mark_undone(store: Store, turns: Mapping[str, Turn], turn: Turn) -> None:
    """To undo an undo is to redo its turn, and so on down the chain."""
    each: Turn | None = turn
    undone = True
    with store.transaction():
        while each:
            store.set_undone(each, undone)
            each, undone = turns.get(each.undoes or ""), not undone
