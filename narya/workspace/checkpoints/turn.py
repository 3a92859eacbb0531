"""The checkpoint of one turn, which is made call by call."""

import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from typing import NamedTuple, TypeVarTuple

import trio

from narya.workspace.blocking import in_thread
from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.commands import Command
from narya.workspace.checkpoints.heartbeats import Heartbeat
from narya.workspace.checkpoints.ignoring import Rules, Tracked, index_version, list_tracked, tracked_paths
from narya.workspace.checkpoints.index import Index
from narya.workspace.checkpoints.limits import LimitError
from narya.workspace.checkpoints.recorder import FAILURES, Claim, Recorder
from narya.workspace.checkpoints.states import (
    ABSENT,
    UNKNOWN,
    Change,
    Doubt,
    State,
    folders_above,
    read_state,
)
from narya.workspace.checkpoints.store import Turn
from narya.workspace.git import Git
from narya.workspace.results import ToolError

Args = TypeVarTuple("Args")

_FAILURES = (*FAILURES, ToolError)


class _Write(NamedTuple):
    # Of the file, and of the folders above it that do not exist yet.
    before: Mapping[str, State]
    # The row that stands for the write until it ends.
    row: int


class TurnCheckpoint:
    def __init__(self, recorder: Recorder, turn: Turn, git: Git) -> None:
        self._recorder = recorder
        self._store = recorder.store
        self._turn = turn
        self._git = git
        self._problem = None if turn.root else "the session has no workspace"
        self._rules: Rules | None = None
        self._made_uncovered: set[str] = set()

    async def problem(self, real_path: str | None) -> str | None:
        """Why no checkpoint can be made for a write to that path, or with None for a command."""
        if real_path is not None:
            try:
                await in_thread(self._try_write, real_path)
            except _FAILURES as error:
                return _clause(error)
            return None
        if self._problem is None and self._rules is None:
            try:
                await in_thread(self._try_command, await self._index())
            except _FAILURES as error:
                self._problem = _clause(error)
        return self._problem

    @asynccontextmanager
    async def around_command(self) -> AsyncIterator[None]:
        if self._problem:
            yield
            return
        command, heartbeat = (
            Command(self._turn, made_uncovered=self._made_uncovered),
            Heartbeat(self._store.home),
        )
        index, has_begun = None, False
        try:
            try:
                index = await self._index()
                index.commands.add(command)
                await in_thread(self._begin_command, index, command, heartbeat)
                has_begun = True
            except _FAILURES as error:
                self._problem = _clause(error)
                await _shielded(self._recorder.record_missed, command)
            yield
        finally:
            if index and has_begun:
                await _shielded(self._end_command, index, command, heartbeat)
            heartbeat.stop()
            if index:
                index.commands.discard(command)

    @asynccontextmanager
    async def around_write(self, real_path: str) -> AsyncIterator[None]:
        claim, begun = Claim(), list[_Write]()
        self._recorder.claims.add(claim)
        try:
            # Shielded, so that the row which stands for the write is always withdrawn.
            await _shielded(lambda: begun.append(self._begin_write(real_path, claim)))
            await trio.lowlevel.checkpoint_if_cancelled()
            yield
        finally:
            if begun:
                await _shielded(self._end_write, begun[0], claim)
            self._recorder.claims.discard(claim)

    async def finish(self) -> None:
        """Record what the turn's commands changed without the kernel's notice."""
        index = self._recorder.indexes.get(self._turn.root)
        if index and any(command.turn == self._turn for command in tuple(index.unchecked)):
            await _shielded(lambda: index.scan(self._rules))

    async def _index(self) -> Index:
        root = self._turn.root
        index, version = await in_thread(lambda: (self._recorder.index(root), index_version(root)))
        if version != index.tracked.version:
            listing = await list_tracked(self._git, root)
            index.tracked = Tracked(version, await in_thread(tracked_paths, root, listing))
        return index

    def _catch_up(self, index: Index) -> None:
        if self._rules is None:
            self._rules = index.scan()
        else:
            index.catch_up(self._rules)

    def _try_command(self, index: Index) -> None:
        self._store.check_room(0)
        self._catch_up(index)

    def _begin_command(self, index: Index, command: Command, heartbeat: Heartbeat) -> None:
        def scan_meanwhile() -> None:
            with suppress(*FAILURES):
                index.catch_up()

        with index.locked():
            self._catch_up(index)
            command.rules, command.started_ns = self._rules, time.time_ns()
            heartbeat.start(command, scan_meanwhile, index.scan_seconds)
            command.running = True

    def _end_command(self, index: Index, command: Command, heartbeat: Heartbeat) -> None:
        if error := self._recorder.record_commands(index, [command]):
            self._problem = _clause(error)
        heartbeat.remove()

    def _try_write(self, path: str) -> None:
        state, content = _read_for_write(path)
        if state.fingerprint and content is None:
            raise LimitError(f"the file is over {limits.FILE_BYTES // limits.MB} MB, or cannot be read")
        self._store.check_room(len(content or b""))

    def _begin_write(self, path: str, claim: Claim) -> _Write:
        self._recorder.recover()
        missing = list(takewhile(lambda folder: not os.path.lexists(folder), folders_above(path)))
        state, content = _read_for_write(path)
        self._recorder.claim(claim, {path, *missing})
        with self._store.transaction():
            self._store.keep({} if content is None else {state.digest: content})
            row = self._store.record_for_now(self._turn, Change(path, state, UNKNOWN, Doubt.CRASHED))
        return _Write({path: state} | dict.fromkeys(missing, ABSENT), row)

    def _end_write(self, write: _Write, claim: Claim) -> None:
        changes, contents = [], dict[bytes, bytes]()
        for path, before in write.before.items():
            after, content = read_state(path)
            if not after.matches(before):
                changes.append(Change(path, before, after))
                contents |= {} if content is None else {after.digest: content}
        self._recorder.release(claim)
        with self._store.transaction():
            self._store.withdraw(write.row)
            self._store.keep(contents)
            self._store.record(self._turn, changes)


def _read_for_write(path: str) -> tuple[State, bytes | None]:
    if ".git" in path.split("/"):
        raise LimitError("git's own files are not kept")
    return read_state(path)


async def _shielded(function: Callable[[*Args], object], *args: *Args) -> None:
    """A failure to record a call must not become the call's own."""
    with trio.CancelScope(shield=True), suppress(*_FAILURES):
        await in_thread(function, *args)


def _clause(error: Exception) -> str:
    if isinstance(error, ToolError):
        return "the disk did not answer in time"
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text[:1].lower() + text[1:].rstrip(".")
