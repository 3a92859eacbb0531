"""The one loader of skills, commands, agents and workflows. The trust gate is in it."""

import os
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

import trio
from attrs import define

from narya.errors import NaryaError, Problem, invalid_request
from narya.events.log import EventLog, now
from narya.home import Home
from narya.ladder.disk import DiskView
from narya.ladder.documents import Document, Documents
from narya.ladder.ladder import Ladder
from narya.ladder.repositories import find_repository
from narya.ladder.scanning import Scan
from narya.ladder.sources import KINDS, PackageSource, find_sources, real_or_same
from narya.model.events import EventType
from narya.permissions.locations import home_folder, is_within
from narya.permissions.private import PrivatePaths
from narya.store import trust as table
from narya.store.database import Store
from narya.workspace.blocking import SECONDS, in_thread
from narya.workspace.inotify import Inotify
from narya.workspace.results import ToolError

T = TypeVar("T")

_MOST_LADDERS = 256
_MOST_BYTES = 128 * 1024 * 1024
# About what a path costs in statuses, watches and entries.
_BYTES_A_PATH = 1024


@define
class _Loaded:
    ladder: Ladder
    disk: DiskView
    packages: Sequence[PackageSource]
    # These references keep the files parsed.
    documents: list[Document]
    size: int


class Ladders:
    def __init__(
        self, home: Home, store: Store, events: EventLog, host_environment: Mapping[str, str]
    ) -> None:
        self._home, self._store, self._events, self._environment = home, store, events, host_environment
        self.packages: Sequence[PackageSource] = ()
        self._documents = Documents()
        # By directory and user's home, the least recently used first.
        self._loaded: dict[tuple[str, str], _Loaded] = {}
        self._locks: WeakValueDictionary[tuple[str, str], trio.Lock] = WeakValueDictionary()
        self._trusted: Mapping[str, int] | None = None
        self._trust_lock = trio.Lock()

    @cached_property
    def _inotify(self) -> Inotify:
        return Inotify()

    async def load(self, directory: str, environment: Mapping[str, str] | None = None) -> Ladder:
        """The same object for as long as nothing in it changes. Raises NRY-1038 if the disk hangs."""
        environment = {**self._environment, **environment} if environment else self._environment
        key = directory, home_folder(environment)
        async with self._locks.setdefault(key, trio.Lock()):
            loaded = self._loaded.get(key)
            if not (loaded and await self._has_same_files(loaded)):
                loaded = await self._refresh(key, environment)
            # This comes last, so that trust that is revoked during a scan is gone from its result.
            while loaded.ladder.is_trusted != (loaded.ladder.root in await self.trusted()):
                loaded = await self._refresh(key, environment)
            if key in self._loaded:
                self._loaded[key] = self._loaded.pop(key)
            return loaded.ladder

    async def trusted(self) -> Mapping[str, int]:
        """Each trusted path, with when it was trusted, in milliseconds."""
        if self._trusted is None:
            async with self._trust_lock:
                self._trusted = await self._store.read(table.load)
        return self._trusted

    async def set_trust(self, directory: str, trusted: bool) -> None:
        """Raises NRY-1003 for trust in what is not a folder."""
        real, is_folder = await _on_disk(directory, partial(_find_folder, directory))
        if trusted and not (is_folder and real.isprintable()):
            raise invalid_request({"directory": "expected a folder that exists, with a printable path"})
        # A folder that is gone loses only its own trust, and not that of the repository around it.
        root = (await self.load(directory)).root if is_folder else real
        known = await self.trusted()
        if trusted and root not in known:
            write = partial(table.add, path=root, time=now())
        elif not trusted and (paths := known.keys() & {root, real}):
            write = partial(table.remove, paths=paths)
        else:
            return
        async with self._trust_lock:
            self._trusted = None
            await self._events.commit(EventType.TRUST_CHANGED, {"directory": root, "trusted": trusted}, write)

    async def _has_same_files(self, loaded: _Loaded) -> bool:
        if loaded.packages != tuple(self.packages) or loaded.disk.was_notified():
            return False
        return loaded.disk.is_watched or not await _on_disk(loaded.ladder.root, loaded.disk.unwatched_differ)

    async def _refresh(self, key: tuple[str, str], environment: Mapping[str, str]) -> _Loaded:
        disk, directory = DiskView(self._inotify), key[0]
        scan = partial(self._scan, disk, directory, environment, await self.trusted(), tuple(self.packages))
        # Notices of earlier changes would make the new scan look stale.
        self._inotify.drain()
        try:
            loaded = await _on_disk(directory, scan)
        except BaseException:
            disk.close()
            raise
        if old := self._loaded.pop(key, None):
            old.disk.close()
            if _content(old.ladder) == _content(loaded.ladder):
                loaded.ladder = old.ladder
        while self._loaded and (
            len(self._loaded) >= _MOST_LADDERS
            or sum(each.size for each in self._loaded.values()) > _MOST_BYTES
        ):
            self._loaded.pop(next(iter(self._loaded))).disk.close()
        self._loaded[key] = loaded
        return loaded

    def _scan(
        self,
        disk: DiskView,
        directory: str,
        environment: Mapping[str, str],
        trusted: Container[str],
        packages: Sequence[PackageSource],
    ) -> _Loaded:
        user_home = home_folder(environment)
        repository = find_repository(disk, real_or_same(disk, directory), real_or_same(disk, user_home))
        is_trusted = repository.root in trusted
        is_private = self._privacy(environment, repository.folders[-1])
        seen: set[object] = set()
        entries, documents, size = [], [], 0
        for source in find_sources(disk, repository, is_trusted, str(self._home.path), user_home, packages):
            scan = Scan(source, disk, self._documents, is_private, seen)
            entries += list(scan.entries())
            documents += scan.documents
            size += scan.bytes_read
        ladder = Ladder(entries, repository.root, is_trusted)
        return _Loaded(ladder, disk, packages, documents, size + disk.size * _BYTES_A_PATH)

    def _privacy(self, environment: Mapping[str, str], top: str) -> Callable[[str], bool]:
        """Whether a real path is private. Most ladders have no link, and never ask."""

        @cache
        def private() -> PrivatePaths:
            own = [self._home.path / f"{kind}s" for kind in KINDS]
            # A session's worktree is inside Narya's home, which is otherwise private.
            if is_within(os.path.dirname(top), os.path.realpath(self._home.worktrees)):
                own.append(Path(top))
            return PrivatePaths(self._home, environment, own, [top])

        # A repository's config may hold a token.
        return lambda real: ".git" in real.lower().split("/") or bool(private().find(real))


async def _on_disk(directory: str, work: Callable[[], T]) -> T:
    try:
        return await in_thread(work)
    except ToolError:
        message = f"The skills, commands and agents for {directory} could not be read in {SECONDS:g} s."
        raise NaryaError(Problem.ENTRY_UNUSABLE, message) from None


def _find_folder(directory: str) -> tuple[str, bool]:
    return os.path.realpath(directory), os.path.isdir(directory)


def _content(ladder: Ladder) -> object:
    return ladder.root, ladder.is_trusted, ladder.entries
