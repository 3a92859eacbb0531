"""The checkpoints of every session of a host."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import trio

from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.model.changes import Changes
from narya.processes.reaper import Reaper
from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.describing import describe
from narya.workspace.checkpoints.limits import LimitError
from narya.workspace.checkpoints.pruning import prune
from narya.workspace.checkpoints.recorder import Recorder
from narya.workspace.checkpoints.states import net_changes, problems_of
from narya.workspace.checkpoints.store import Turn
from narya.workspace.checkpoints.turn import TurnCheckpoint
from narya.workspace.checkpoints.undoing import pruned, undo
from narya.workspace.git import Git

T = TypeVar("T")


class Checkpoints:
    """Its methods raise `NaryaError`."""

    def __init__(self, home: Home, reaper: Reaper | None) -> None:
        self._reaper = reaper
        self._recorder = Recorder(home)
        self._store = self._recorder.store
        # Pruning must not take what an undo is about to read, and two undos must not both find no conflict.
        self._exclusive = threading.Lock()

    def for_turn(
        self, session_id: str, turn_id: str, workspace: str | None, environment: Mapping[str, str]
    ) -> TurnCheckpoint:
        """`workspace` is a real path."""
        turn = Turn(session_id, turn_id, workspace or "")
        return TurnCheckpoint(self._recorder, turn, Git(environment, self._reaper))

    async def diff(self, session_id: str, turn_id: str | None) -> Changes:
        """What a turn or an undo changed, or with None the net changes of the session."""
        return await self._run(lambda: self._diff(session_id, turn_id))

    async def undo(self, session_id: str, turn_id: str | None, *, dry_run: bool = False) -> Changes:
        """Put back what a turn changed, or with None the latest one that has not been undone.

        The answer's id names this undo, or for a dry run the turn. If it is cancelled, it can be run again.
        """
        return await self._run(
            lambda: self._alone(lambda: undo(self._recorder, session_id, turn_id, dry_run))
        )

    async def prune(self) -> None:
        def work() -> None:
            if self._has_store():
                # What is busy now is pruned the next time.
                with suppress(LimitError):
                    self._alone(lambda: prune(self._recorder))

        await self._run(work)

    def _diff(self, session_id: str, turn_id: str | None) -> Changes:
        turns = [turn for turn in self._turns(session_id) if turn_id in (None, turn.id)]
        if not turns:
            return Changes(id=turn_id, files=[])
        if turn_id and turns[0].pruned:
            raise pruned()
        every = (change for turn in turns for change in self._store.changes(turn))
        changes = net_changes(every, of_one_turn=bool(turn_id) and not turns[0].undoes)
        problems = problems_of(changes)
        files = describe(
            turns[-1].root, changes, problems, lambda _, state: self._store.content(state.digest)
        )
        return Changes(id=turn_id, files=files)

    def _turns(self, session_id: str) -> list[Turn]:
        return self._store.turns(session_id) if self._has_store() else []

    def _has_store(self) -> bool:
        return self._store.path.exists()

    def _alone(self, work: Callable[[], T]) -> T:
        if not self._exclusive.acquire(timeout=3 * limits.SCAN_SECONDS):
            raise LimitError("another undo is still running")
        try:
            return work()
        finally:
            self._exclusive.release()

    async def _run(self, work: Callable[[], T]) -> T:
        def recovered() -> T:
            self._recorder.recover()
            return work()

        # It has no time limit, since an undo takes as long as it has files to write.
        try:
            return await trio.to_thread.run_sync(recovered, abandon_on_cancel=True)
        except (LimitError, OSError) as error:
            raise NaryaError(Problem.BAD_STORE, f"Checkpoints cannot be used now: {error}.") from error
