"""Finding the agents' files, and telling whose a file is."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from narya._util import limits
from narya.config.loading import read_text, unreadable
from narya.errors import NaryaError
from narya.importing.dialects import DIALECTS, SNIPPET, Dialect, locate
from narya.importing.documents import STANDARD_INPUT, parse_document, read_document, read_snippet
from narya.importing.entry_parts import Document, table_at
from narya.importing.wrappers import name_for

_TARGETS = ("command", "url", "serverUrl", "httpUrl", "transport")


@frozen(eq=False)
class Source:
    dialect: Dialect
    path: Path
    document: Document
    project: Path | None = None
    is_live: bool = True
    """Whether an agent reads it, as none does a snippet or a copy."""
    is_editable: bool = True
    """Whether `document` is all that a file holds."""


def discover() -> list[tuple[Dialect, Path]]:
    """The agents' own files that exist. None is inside a project."""
    existing = {each: list(filter(exists, map(locate, each.files))) for each in DIALECTS}
    return [
        (dialect, path)
        for dialect, paths in existing.items()
        for path in (paths[:1] if dialect.reads_first_file_only else paths)
    ]


def found(dialect: Dialect, path: Path) -> Source:
    return Source(dialect, path, read_document(path))


def named(file: str) -> Source:
    """A file's dialect goes by its place, else by its name, else by what it holds."""
    path = Path(os.path.abspath(os.path.expanduser(file)))  # noqa: PTH100, PTH111
    if not exists(path):
        raise unreadable(path, "there is no such file")
    for dialect, own in _user_files():
        if exists(own) and own.samefile(path):
            return found(dialect, own)
    for dialect in DIALECTS:
        for parts in (Path(each).parts for each in dialect.project_files):
            if path.parts[-len(parts) :] == parts:
                return Source(dialect, path, read_document(path), path.parents[len(parts) - 1].resolve())
    alike = [dialect for dialect, own in _user_files() if own.name == path.name]
    return _loose(read_text(path, limits.MESSAGE_BYTES), path, alike[0] if len(set(alike)) == 1 else None)


def pasted(content: bytes) -> Source:
    if len(content) > limits.MESSAGE_BYTES:
        raise unreadable(STANDARD_INPUT, f"it is over the limit of {limits.MESSAGE_BYTES >> 20} MiB")
    try:
        return _loose(content.decode("utf-8-sig"), STANDARD_INPUT, None)
    except UnicodeDecodeError:
        raise unreadable(STANDARD_INPUT, "it is not UTF-8") from None


def is_entry(value: Any) -> bool:
    table = table_at(value)
    nested = table_at(table, "transport").get("type") or table_at(table, "command").get("path")
    return any(isinstance(each, str | list) for each in [nested, *map(table.get, _TARGETS)])


def _loose(text: str, path: Path, dialect: Dialect | None) -> Source:
    document = read_snippet(text, path)
    is_whole = False
    with suppress(NaryaError):
        is_whole = path.is_absolute() and path.is_file() and parse_document(text, path) == document
    if is_entry(document):
        document, is_whole = {SNIPPET.root: {name_for(document): document}}, False
    # VS Code's settings have "mcp.servers" too, where a command is not a list.
    nested = table_at(document, "mcp", "servers").values()
    if nested and not any(table_at(entry).get("type") in ("local", "remote") for entry in nested):
        document, is_whole = document["mcp"], False
    candidates = [*([dialect] if dialect else []), SNIPPET, *DIALECTS]
    dialect = next((each for each in candidates if each.root in document), SNIPPET)
    return Source(dialect, path, document, is_live=False, is_editable=is_whole)


def _user_files() -> list[tuple[Dialect, Path]]:
    return [(dialect, locate(file)) for dialect in DIALECTS for file in dialect.files]


def exists(path: Path) -> bool:
    # `os.path`, which does not raise for a path that is too long or out of reach.
    return path.is_absolute() and os.path.exists(path)  # noqa: PTH110
