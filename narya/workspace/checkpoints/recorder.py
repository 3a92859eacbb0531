"""What the turns of one host share: the store, the indexes, and the paths that are being written."""

import os
import threading
import time
from collections.abc import Collection, Set
from contextlib import suppress
from functools import cached_property
from weakref import WeakValueDictionary

from attrs import define

from narya.errors import NaryaError
from narya.home import Home
from narya.workspace.checkpoints.commands import Command
from narya.workspace.checkpoints.heartbeats import left_running
from narya.workspace.checkpoints.index import Index
from narya.workspace.checkpoints.limits import LimitError
from narya.workspace.checkpoints.states import FOLDER, UNKNOWN, Change, Doubt
from narya.workspace.checkpoints.store import Store
from narya.workspace.inotify import Inotify

FAILURES = (LimitError, NaryaError, OSError)


@define(eq=False)
class Claim:
    """The paths that a write or an undo is about to change, which is then not put down to a command."""

    paths: Set[str] = frozenset()


class Recorder:
    """Its methods block."""

    def __init__(self, home: Home) -> None:
        self.store = Store(home)
        # An index lasts while it is in use or recent, so a folder never has two.
        self.indexes = WeakValueDictionary[str, Index]()
        self.recent: set[Index] = set()
        self._making = threading.Lock()
        self.claims: set[Claim] = set()
        self._recovery = threading.Lock()
        self._recovered = False

    @cached_property
    def _inotify(self) -> Inotify:
        return Inotify()

    def index(self, root: str) -> Index:
        self.recover()
        return self._index(root)

    def recover(self) -> None:
        """Record what the commands of a host that was killed had done. It must come before any other use."""
        with self._recovery:
            if self._recovered:
                return
            left = dict(left_running(self.store.home))
            for root in {command.turn.root for command in left.values()}:
                index = self._index(root)
                commands = [command for command in left.values() if command.turn.root == root]
                index.commands.update(commands)
                self.record_commands(index, commands)
                index.commands.clear()
            for path in left:
                os.unlink(path)
            self._recovered = True

    def record_commands(self, index: Index, commands: Collection[Command]) -> Exception | None:
        """Record what commands have done, and end them. Returns the reason if some of it is missed."""
        try:
            with index.locked():
                try:
                    index.catch_up()
                except LimitError:
                    # A command that made too many files may also have changed those that were there.
                    index.refresh()
                    raise
                finally:
                    for command in commands:
                        command.running = False
        except FAILURES as error:
            for command in commands:
                self.record_missed(command)
            return error
        return None

    def record_missed(self, command: Command) -> None:
        with suppress(*FAILURES):
            self.store.record(command.turn, [Change(command.turn.root, FOLDER, UNKNOWN, Doubt.MISSED)])

    def claim(self, claim: Claim, paths: Set[str]) -> None:
        """The caller adds `claim` to `claims` before, and takes it out in the end whatever happens."""
        self._refresh(paths)
        claim.paths = paths

    def release(self, claim: Claim) -> None:
        self._refresh(claim.paths)
        claim.paths = frozenset()

    def _refresh(self, paths: Set[str]) -> None:
        for index in tuple(self.recent):
            if index.commands and any(path.startswith(f"{index.root}/") for path in paths):
                with suppress(*FAILURES):
                    index.refresh(paths)

    def _index(self, root: str) -> Index:
        with self._making:
            if not (index := self.indexes.get(root)):
                index = self.indexes[root] = Index(self.store, self._inotify, root, self._is_claimed)
            index.used = time.time()
            self.recent.add(index)
        return index

    def _is_claimed(self, path: str) -> bool:
        return any(path in claim.paths for claim in tuple(self.claims))
