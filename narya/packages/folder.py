"""Reading a package's files, none of which may be outside its folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from narya.config.loading import read_text
from narya.config.table import text
from narya.errors import NaryaError
from narya.importing.entry_parts import Document
from narya.importing.parse_files import parse_document

_FILE_BYTES = 1024 * 1024


class PackageFolder:
    """Each method raises `ValueError` with the cause."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        if not os.path.isdir(self.root):  # noqa: PTH112
            raise ValueError(f"{root} is not a folder")

    def path(self, written: Any) -> Path:
        """A path as a manifest has it. It need not exist, since the build may make it."""
        relative = text(written).removeprefix("${CLAUDE_PLUGIN_ROOT}/")
        if not Path(os.path.realpath(self.root / relative)).is_relative_to(self.root):
            raise ValueError(f'"{written}" leads out of the package')
        path = Path(os.path.normpath(self.root / relative))
        # Dropping each ".." changes where a path leads if it follows a link.
        return path if ".." not in Path(relative).parts else self.path(path)

    def has(self, written: str) -> bool:
        return os.path.lexists(self.root / written)

    def read(self, written: str) -> Document:
        """A JSON or TOML file, which is empty if it does not exist."""
        if not self.has(written):
            return {}
        return self.require(written)

    def require(self, written: str) -> Document:
        if not os.path.isfile(path := self.path(written)):  # noqa: PTH113
            raise ValueError(f"{written} is not a file")
        try:
            return parse_document(read_text(path, _FILE_BYTES), path)
        except NaryaError as error:
            raise ValueError(error.message.removeprefix(f"{self.root}/")) from None

    def documents(self, usual: str, declared: Any) -> Iterator[Document]:
        """The usual file, then what a manifest adds: a table, a file's path, or a list of those."""
        yield self.read(usual)
        seen = {self.root / usual}
        for each in as_list(declared):
            if isinstance(each, dict):
                yield each
            elif (path := self.path(each)) not in seen:
                seen.add(path)
                yield self.require(text(each))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


@contextmanager
def reading(part: str) -> Iterator[None]:
    """Say in which part of the package a mistake is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{part}: {error}") from None
