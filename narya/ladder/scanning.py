"""Finding and reading the entries of one source."""

import errno
import os
import re
import stat
import time
from collections.abc import Callable, Iterator

from narya._util.text import one_line
from narya.ladder.disk import FILE_BYTES, DiskView
from narya.ladder.documents import Document, Documents
from narya.ladder.entries import Entry
from narya.ladder.sources import Source
from narya.model.choices import EntryKind
from narya.permissions.locations import is_within

_MOST_PATHS = 50_000
_MOST_BYTES = 64 * FILE_BYTES
_MOST_CPU_SECONDS = 5
_MOST_DEPTH = 8
_NAME_LENGTH = 200
_SKILL_FILES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
_NOT_ENTRIES = ("README.md", "node_modules", "__pycache__", "__init__.py")
_NOT_IN_A_NAME = re.compile(r"[\s/]+")


class Scan:
    """A source has limits of its own, so that a repository cannot crowd out the user's entries."""

    def __init__(
        self,
        source: Source,
        disk: DiskView,
        documents: Documents,
        is_private: Callable[[str], bool],
        seen: set[object],
    ) -> None:
        """`seen` is shared by a ladder's scans, so that what is reached twice counts once."""
        self._source, self._disk, self._documents = source, disk, documents
        self._is_private, self._seen = is_private, seen
        self._most_paths, self._deadline = disk.size + _MOST_PATHS, time.thread_time() + _MOST_CPU_SECONDS
        self.bytes_read = 0
        self.documents: list[Document] = []

    def entries(self) -> Iterator[Entry]:
        """Each is active unless it is withheld or broken."""
        for kind, path in self._source.places:
            try:
                yield from self._visit(kind, path, "/", path, ())
            except _TooMuchError as error:
                yield self._entry(kind, path, (), Document(problem=f"the rest was not read: {error}"))
                return

    def _visit(
        self, kind: EntryKind, path: str, folder: str, name: str, names: tuple[str, ...]
    ) -> Iterator[Entry]:
        """`path` is how `name` in the real `folder` was reached, by `names` from the top of its place."""
        self._check_limits()
        is_entry = path.lower().endswith(".py" if kind == "workflow" else ".md")
        if kind == "skill":
            is_entry = not names and os.path.basename(path) in _SKILL_FILES
        try:
            real = self._disk.resolve(name, folder)
            if self._disk.kind(real) == stat.S_IFDIR:
                if self._is_new(kind, self._admit(real, path)):
                    yield from self._folder(kind, path, real, names)
            elif is_entry:
                yield from self._file(kind, path, real, names)
        except OSError as error:
            # A source need not have every folder.
            if names or error.errno not in (errno.ENOENT, errno.ENOTDIR):
                yield self._failed(kind, path, names, error)

    def _folder(self, kind: EntryKind, path: str, real: str, names: tuple[str, ...]) -> Iterator[Entry]:
        if kind == "skill" and (names or self._source.prefix):
            for name in _SKILL_FILES:
                if self._disk.kind(f"{real}/{name}"):
                    try:
                        yield from self._file(kind, f"{path}/{name}", self._disk.resolve(name, real), names)
                    except OSError as error:
                        yield self._failed(kind, f"{path}/{name}", names, error)
                    return
        if len(names) == _MOST_DEPTH:
            raise OSError(errno.ELOOP, f"it is more than the limit of {_MOST_DEPTH} folders deep")
        for name in self._disk.names(real):
            if not name.startswith(".") and name not in _NOT_ENTRIES:
                yield from self._visit(kind, f"{path}/{name}", real, name, (*names, name))

    def _file(self, kind: EntryKind, path: str, real: str, names: tuple[str, ...]) -> Iterator[Entry]:
        if self._is_new(kind, self._admit(real, path)):
            document = self._documents.read(self._disk, real, is_python=kind == "workflow")
            self.documents.append(document)
            self.bytes_read += self._disk.status(real).st_size
            yield self._entry(kind, path, names, document)

    def _admit(self, real: str, path: str) -> str:
        """Raises `OSError` for what a link must not bring in."""
        boundary, status = self._source.boundary, self._disk.status(real)
        if boundary and not is_within(real, boundary):
            whole = "package" if self._source.prefix else "repository"
            raise OSError(errno.EPERM, f"it is a link that leads out of the {whole}")
        is_linked = real != path or (stat.S_ISREG(status.st_mode) and status.st_nlink > 1)
        if is_linked and self._is_private(real):
            raise OSError(errno.EPERM, "it is a link to a private file")
        return real

    def _is_new(self, kind: EntryKind, real: str) -> bool:
        # The user's own link to a file in an untrusted repository is still in force.
        key = kind, real, self._source.is_withheld, self._source.prefix
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _check_limits(self) -> None:
        if self._disk.size > self._most_paths:
            raise _TooMuchError(f"an origin has a limit of {_MOST_PATHS:,} files and folders")
        if self.bytes_read > _MOST_BYTES:
            raise _TooMuchError(f"an origin has a limit of {_MOST_BYTES >> 20} MiB")
        if time.thread_time() > self._deadline:
            raise _TooMuchError(f"an origin has a limit of {_MOST_CPU_SECONDS} s of processor time")

    def _failed(self, kind: EntryKind, path: str, names: tuple[str, ...], error: OSError) -> Entry:
        cause = "it is a link that leads nowhere" if error.errno == errno.ENOENT else str(error.strerror)
        return self._entry(kind, path, names, Document(problem=cause))

    def _entry(self, kind: EntryKind, path: str, names: tuple[str, ...], document: Document) -> Entry:
        source = self._source
        is_active = not (source.is_withheld or document.problem)
        variables = source.variables
        if kind == "skill":
            variables = {**variables, "CLAUDE_SKILL_DIR": os.path.dirname(path)}
        return Entry(
            kind=kind,
            name=source.prefix + _name(kind, path, names, document),
            description=document.description,
            origin=source.origin,
            path=path,
            state="active" if is_active else "withheld" if source.is_withheld else "broken",
            problem=document.problem,
            fields=document.fields if is_active else {},
            body=document.body if is_active else "",
            variables=variables if is_active else {},
        )


class _TooMuchError(Exception):
    pass


def _name(kind: EntryKind, path: str, names: tuple[str, ...], document: Document) -> str:
    folder, file = os.path.split(path)
    if kind == "skill":
        name = os.path.basename(folder) if file in _SKILL_FILES else file
    elif kind == "agent":
        given = document.fields.get("name")
        name = given if isinstance(given, str) and given.strip() else os.path.splitext(file)[0]
    else:
        name = ":".join((*names[:-1], os.path.splitext(file)[0]))
    return _NOT_IN_A_NAME.sub("-", one_line(name, _NAME_LENGTH))
