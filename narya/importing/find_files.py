"""Finding the agents' files, and telling whose a file is."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from attrs import frozen

from narya._util import limits
from narya.config.loading import read_text, unreadable
from narya.errors import NaryaError
from narya.importing.dialects import DIALECTS, SNIPPET, Dialect, locate
from narya.importing.entry_command import name_for
from narya.importing.entry_parts import ADDRESS_KEYS, Document, table_at
from narya.importing.parse_files import STANDARD_INPUT, parse_document, read_document, read_snippet


@frozen(eq=False)
class Source:
    dialect: Dialect
    path: Path
    document: Document
    project: Path | None = None
    is_in_use: bool = True
    """Whether an agent reads this file. False for a snippet, or for a copy of an agent's file."""
    is_editable: bool = True
    """Whether `document` is all that a file holds."""

    @classmethod
    def read(cls, dialect: Dialect, path: Path, project: Path | None = None) -> "Source":
        return cls(dialect, path, read_document(path), project)


def discover() -> list[tuple[Dialect, Path]]:
    """The agents' own files that exist. None is inside a project."""
    found = []
    for dialect in DIALECTS:
        paths = list(filter(exists, map(locate, dialect.files)))
        found += [(dialect, path) for path in (paths[:1] if dialect.reads_first_file_only else paths)]
    return found


def named(file: str) -> Source:
    """A file's dialect goes by its place, else by its name, else by what it holds."""
    path = Path(os.path.abspath(os.path.expanduser(file)))  # noqa: PTH100, PTH111
    if not exists(path):
        raise unreadable(path, "there is no such file")
    user_files = [(dialect, locate(each)) for dialect in DIALECTS for each in dialect.files]
    for dialect, own in user_files:
        if exists(own) and own.samefile(path):
            return Source.read(dialect, own)
    for dialect in DIALECTS:
        for parts in (Path(each).parts for each in dialect.project_files):
            if path.parts[-len(parts) :] == parts:
                return Source.read(dialect, path, path.parents[len(parts) - 1].resolve())
    alike = [dialect for dialect, own in user_files if own.name == path.name]
    return _snippet(read_text(path, limits.MESSAGE_BYTES), path, alike[0] if len(set(alike)) == 1 else None)


def pasted(stream: BinaryIO) -> Source:
    if len(content := stream.read(limits.MESSAGE_BYTES + 1)) > limits.MESSAGE_BYTES:
        raise unreadable(STANDARD_INPUT, f"it is over the limit of {limits.MESSAGE_BYTES >> 20} MiB")
    try:
        return _snippet(content.decode("utf-8-sig"), STANDARD_INPUT, None)
    except UnicodeDecodeError:
        raise unreadable(STANDARD_INPUT, "it is not UTF-8") from None


def is_entry(value: Any) -> bool:
    table = table_at(value)
    nested = table_at(table, "transport").get("type") or table_at(table, "command").get("path")
    return any(
        isinstance(each, str | list)
        for each in [nested, *map(table.get, ["command", "transport", *ADDRESS_KEYS])]
    )


def _snippet(text: str, path: Path, dialect: Dialect | None) -> Source:
    document = read_snippet(text, path)
    is_whole = False
    with suppress(NaryaError):
        is_whole = path.is_absolute() and path.is_file() and parse_document(text, path) == document
    if is_entry(document):
        document, is_whole = {SNIPPET.root: {name_for(document): document}}, False
    # Both opencode and VS Code's settings have "mcp.servers". Only opencode's types are "local" and "remote".
    nested = table_at(document, "mcp", "servers").values()
    if nested and not any(table_at(entry).get("type") in ("local", "remote") for entry in nested):
        document, is_whole = document["mcp"], False
    candidates = [*([dialect] if dialect else []), SNIPPET, *DIALECTS]
    dialect = next((each for each in candidates if each.root in document), SNIPPET)
    return Source(dialect, path, document, is_in_use=False, is_editable=is_whole)


def exists(path: Path) -> bool:
    # Unlike `pathlib`, `os.path` does not raise for a path that is too long or out of reach.
    return path.is_absolute() and os.path.exists(path)  # noqa: PTH110
