"""The life of sessions' worktrees: made, set up, applied, copied and removed."""

import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

import trio
from attrs import evolve

from narya._util.text import printable
from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.model.changes import Changes
from narya.processes.reaper import Reaper
from narya.workspace.blocking import in_thread
from narya.workspace.git import Git, GitError
from narya.workspace.results import ToolError
from narya.workspace.worktrees.applying import describe, plan_edits
from narya.workspace.worktrees.checkout import (
    check_out,
    current_commit,
    discard,
    has_commits,
    has_ignored_files,
    plan_worktree,
    remove_folder,
)
from narya.workspace.worktrees.record import Record, Worktree, load_record
from narya.workspace.worktrees.setup import run_setup
from narya.workspace.worktrees.snapshots import Snapshots
from narya.workspace.worktrees.writing import write_edits

_FAILURES = (GitError, OSError, ToolError)
_CLEANUP_SECONDS = 30.0


class Worktrees:
    """Every method raises `NaryaError`. The caller sees to it that no turn runs in the worktree meanwhile."""

    def __init__(self, home: Home, reaper: Reaper | None) -> None:
        self._home, self._reaper = home, reaper
        self._locks = WeakValueDictionary[str, trio.Lock]()

    async def create(
        self, session_id: str, directory: str, setup: str | None, environment: Mapping[str, str]
    ) -> Worktree:
        """From the commit that `directory` has checked out. It is made whole or not at all."""
        git = Git(environment, self._reaper, workspace=directory)
        with _reported("Cannot make a worktree", "Put that right, or start the session without a worktree."):
            record = await plan_worktree(git, await self._root(session_id), directory, setup)
            async with _removed_on_failure(git, record):
                return (await _finish(await check_out(git, record))).worktree

    async def copy(self, session_id: str, new_session_id: str, environment: Mapping[str, str]) -> Worktree:
        """A new worktree with the same files, less ignored ones. All of its changes are uncommitted."""
        async with self._open(session_id, environment, "copy") as (git, source):
            if not await in_thread(source.is_present):
                source = await _remake(git, source)
            record = await plan_worktree(
                git, await self._root(new_session_id), source.repository, source.setup
            )
            record = evolve(record, start=source.start, subfolder=source.subfolder)
            async with _removed_on_failure(git, record):
                record = await check_out(git, record)
                if source.stage == "ready":
                    snapshots = Snapshots(git, source)
                    await Snapshots(git, record).restore((await snapshots.take()).tree, snapshots)
                    record = evolve(record, base=source.base, stage="ready")
                return (await _finish(record)).worktree

    async def make_ready(
        self, session_id: str, environment: Mapping[str, str], on_output: Callable[[str], None]
    ) -> Worktree:
        """Makes the worktree again if it is gone, and runs its setup. No turn may run unless this returns."""
        async with self._open(session_id, environment, "prepare") as (git, record):
            if not await in_thread(record.is_present):
                record = await _remake(git, record)
                if record.setup and record.stage == "ready":
                    on_output(f"Setup is not run again, since {record.branch} has the session's commits.\n")
            if record.setup and record.stage == "needs-setup":
                await run_setup(record.setup, record.worktree.directory, environment, self._reaper, on_output)
                snapshot = await Snapshots(git, record).take()
                await evolve(record, base=snapshot.tree, stage="ready").save()
            return record.worktree

    async def apply(
        self, session_id: str, environment: Mapping[str, str], *, dry_run: bool = False
    ) -> Changes:
        """Brings what has changed since the last apply to the user's files. A conflict touches nothing."""
        async with self._open(session_id, environment, "apply") as (git, record):
            if not await in_thread(record.is_present):
                if not await has_commits(git, record):
                    return Changes(files=[])
                record = await _remake(git, record)
            if record.stage == "needs-setup":
                return Changes(files=[])
            snapshots = Snapshots(git, record)
            snapshot = await snapshots.take()
            differences = await snapshots.differences(record.base, snapshot.tree)
            async with self._lock(record.repository):
                edits = await plan_edits(git, record, differences)
                changes = await in_thread(describe, edits, snapshot.repositories)
                if not dry_run:
                    with trio.CancelScope(shield=True):
                        await write_edits(record.repository, edits)
                        await evolve(record, base=snapshot.tree).save()
            return changes

    async def remove_if_unchanged(self, session_id: str, environment: Mapping[str, str]) -> bool:
        """Whether it is gone. It stays if it has a commit, a change not applied, or a nested repository."""
        async with self._open(session_id, environment, "remove") as (git, record):
            if await has_commits(git, record):
                return False
            if await in_thread(record.is_present):
                snapshot = await Snapshots(git, record).take()
                is_locked = await in_thread(Path(record.git_dir, "locked").exists)
                if snapshot.tree != record.base or snapshot.repositories or is_locked:
                    return False
            await discard(git, record)
            return True

    async def session_ids(self) -> list[str]:
        """Of every session that a worktree was begun for."""
        return await in_thread(lambda: [path.stem for path in self._home.worktrees.glob("*.state")])

    async def forget(self, session_id: str, environment: Mapping[str, str]) -> None:
        """For a session that is not in the store. A worktree with work in it stays."""
        state = Path(f"{await self._root(session_id)}.state")
        with _reported("Cannot remove a worktree that has no session", "Remove it by hand."):
            if await in_thread((state / "record.json").exists):
                async with self._open(session_id, environment, "remove") as (git, record):
                    # Only a worktree that was used has ignored files, as when its store was moved aside.
                    if await has_ignored_files(git, record):
                        return
                if not await self.remove_if_unchanged(session_id, environment):
                    return
            await in_thread(remove_folder, state)

    @asynccontextmanager
    async def _open(
        self, session_id: str, environment: Mapping[str, str], verb: str
    ) -> AsyncIterator[tuple[Git, Record]]:
        with _reported(f"Cannot {verb} the session's worktree", "Put that right, and try again."):
            async with self._lock(session_id):
                record = await in_thread(load_record, await self._root(session_id))
                yield Git(environment, self._reaper, workspace=record.repository), record

    def _lock(self, key: str) -> trio.Lock:
        return self._locks.setdefault(key, trio.Lock())

    async def _root(self, session_id: str) -> str:
        return os.path.join(await in_thread(os.path.realpath, self._home.worktrees), session_id)


async def _remake(git: Git, record: Record) -> Record:
    """On its branch if that has commits, and else from the repository's commit of today."""
    await discard(git, record)
    record = evolve(record, stage="absent")
    if not await has_commits(git, record):
        record = evolve(record, start=await current_commit(git, record.repository))
        await record.save()
    return await _finish(await check_out(git, record))


async def _finish(record: Record) -> Record:
    def make_directory() -> None:
        # The session's directory may be a folder with no tracked file in it.
        directory = Path(record.worktree.directory)
        if not Path(os.path.realpath(directory)).is_relative_to(record.root):
            raise OSError(f"{record.subfolder} is a link that leads out of the worktree")
        directory.mkdir(parents=True, exist_ok=True)

    with trio.CancelScope(shield=True):
        await in_thread(make_directory)
    await record.save()
    return record


@asynccontextmanager
async def _removed_on_failure(git: Git, record: Record) -> AsyncIterator[None]:
    if await in_thread(record.state.exists):
        raise OSError(f"{record.root} exists already")
    try:
        await record.save()
        yield
    except BaseException:
        with trio.move_on_after(_CLEANUP_SECONDS, shield=True), suppress(*_FAILURES):
            await discard(git, record)
            await in_thread(remove_folder, record.state)
        raise


@contextmanager
def _reported(what: str, next_step: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        cause = printable(str(error)).rstrip(".")
        raise NaryaError(Problem.WORKTREE_FAILED, f"{what}: {cause}. {next_step}") from error
