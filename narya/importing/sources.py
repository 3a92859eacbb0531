"""Finding the agents' files, and the servers in each with the rules that hold for them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from narya import limits
from narya.config.loading import read_text, unreadable
from narya.importing.dialects import DIALECTS, SNIPPET, Dialect, locate
from narya.importing.documents import STANDARD_INPUT, Document, read_document, read_snippet, table_at
from narya.importing.references import literal
from narya.importing.rules import Rules, strictest
from narya.importing.settings import RuleReader
from narya.importing.wrappers import name_for

_TARGETS = ("command", "url", "serverUrl", "httpUrl", "transport")

_Settings = list[tuple[RuleReader, Document]]


@frozen(eq=False)
class Source:
    dialect: Dialect
    path: Path
    document: Document
    project: Path | None = None
    is_live: bool = True
    """Whether an agent reads it, as none does a snippet or a copy."""


@frozen(eq=False)
class Declared:
    """One server as an agent has it."""

    source: Source
    name: str
    entry: Any
    project: Path | None
    rules: Rules = field(factory=Rules)
    problem: str | None = None
    is_variant: bool = False
    """Whether it is a server for all projects, repeated with the rules of one."""


def discover() -> list[tuple[Dialect, Path]]:
    """The agents' own files that exist. None is inside a project."""
    return [(dialect, path) for dialect, path in _user_files() if _exists(path)]


def found(dialect: Dialect, path: Path) -> Source:
    return Source(dialect, path, read_document(path))


def named(file: str) -> Source:
    """A file's dialect goes by its place, else by its name, else by what it holds."""
    path = Path(os.path.abspath(os.path.expanduser(file)))  # noqa: PTH100, PTH111
    if not _exists(path):
        raise unreadable(path, "there is no such file")
    for dialect, own in _user_files():
        if _exists(own) and own.samefile(path):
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


def declared_in(source: Source) -> list[Declared]:
    """Raises `NaryaError` if a file with rules for these servers cannot be read."""
    dialect = source.dialect
    own = _servers(source, source.document)
    projects = table_at(source.document, "projects") if dialect.has_projects and not source.project else {}
    local = {Path(folder): _servers(source, table_at(value)) for folder, value in projects.items()}
    if not own and not any(local.values()):
        return []
    documents = [source.document]
    if source.is_live and dialect.rules:
        # An agent merges its files, so a server's rules may be in another than its entry.
        paths = [locate(file) for file in dialect.files]
        paths += [source.project / file for file in dialect.project_files] if source.project else []
        documents += [read_document(path) for path in paths if path != source.path]
    project_tables = _project_tables(documents if dialect.has_projects else [])
    common = _inline(dialect, documents)
    if source.is_live:
        common += _read({locate(file): read for file, read in dialect.rule_files.items()})

    def settings_of(project: Path) -> _Settings:
        files = {project / file: read for file, read in dialect.project_rule_files.items()}
        return common + _inline(dialect, project_tables[project.resolve()]) + _read(files)

    if source.project:
        return list(_declare(source, own, source.project, settings_of(source.project)))
    by_project = {project: settings_of(project) for project in local if _exists(project)}
    servers = [
        each
        for server in _declare(source, own, None, common)
        for each in _by_project(server, by_project, local)
    ]
    for project, entries in local.items():
        servers += _declare(source, entries, project, by_project.get(project, common))
    return servers


def _project_tables(documents: list[Document]) -> defaultdict[Path, list[Document]]:
    """By real path, since a project may be named through a link."""
    tables = defaultdict(list)
    for document in documents:
        for folder, table in table_at(document, "projects").items():
            if _exists(Path(folder)):
                tables[Path(folder).resolve()].append(table_at(table))
    return tables


def _by_project(
    server: Declared, settings: dict[Path, _Settings], local: dict[Path, Document]
) -> list[Declared]:
    """Keep a server out of each project that replaces it, switches it off or has more rules for it."""
    source, name = server.source, server.name
    if server.problem or not server.rules.enabled:
        return [server]
    there = {
        project: next(_declare(source, {name: server.entry}, project, each))
        for project, each in settings.items()
    }
    if problem := next((each.problem for each in there.values() if each.problem), None):
        return [evolve(server, problem=problem)]
    apart = [project for project in there if name in local[project] or there[project].rules != server.rules]

    def out_of(projects: Iterable[Path]) -> Rules:
        return Rules(not_in=frozenset(map(literal, projects)))

    # `not_in` takes in the folders below, so a project inside one of these needs an entry of its own too.
    variants = [
        evolve(each, rules=each.rules & out_of(p for p in apart if project in p.parents), is_variant=True)
        for project, each in there.items()
        if each.rules.enabled and name not in local[project] and any(map(project.is_relative_to, apart))
    ]
    return [evolve(server, rules=server.rules & out_of(apart)), *variants]


def _declare(
    source: Source, entries: Document, project: Path | None, settings: _Settings
) -> Iterator[Declared]:
    for name, entry in entries.items():
        try:
            rules = strictest(read(document, name, table_at(entry)) for read, document in settings)
        except ValueError as error:
            yield Declared(source, name, entry, project, problem=str(error))
        else:
            yield Declared(source, name, entry, project, rules)


def _servers(source: Source, table: Document) -> Document:
    servers = table.get(source.dialect.root) or {}
    if not isinstance(servers, dict):
        raise unreadable(source.path, f'"{source.dialect.root}" is not a table of servers by name')
    if len(servers) > limits.SERVERS:
        raise unreadable(source.path, f"it is over the limit of {limits.SERVERS:,} servers")
    return servers


def _loose(text: str, path: Path, dialect: Dialect | None) -> Source:
    document = read_snippet(text, path)
    if "servers" in table_at(document, "mcp"):
        document = document["mcp"]
    for each in [*([dialect] if dialect else []), SNIPPET, *DIALECTS]:
        if each.root in document:
            return Source(each, path, document, is_live=False)
    if any(isinstance(document.get(key), str | list) for key in _TARGETS):
        servers = {name_for(document): document}
    else:
        servers = {name: entry for name, entry in document.items() if table_at(entry).keys() & _TARGETS}
    return Source(SNIPPET, path, {SNIPPET.root: servers}, is_live=False)


def _inline(dialect: Dialect, documents: list[Document]) -> _Settings:
    return [(dialect.rules, document) for document in documents] if dialect.rules else []


def _read(files: dict[Path, RuleReader]) -> _Settings:
    return [
        (read, read_document(path))
        for pattern, read in files.items()
        if _exists(pattern.parent)
        for path in sorted(pattern.parent.glob(pattern.name))
    ]


def _user_files() -> list[tuple[Dialect, Path]]:
    return [(dialect, locate(file)) for dialect in DIALECTS for file in dialect.files]


def _exists(path: Path) -> bool:
    # `os.path`, which does not raise for a path that is too long or out of reach.
    return path.is_absolute() and os.path.exists(path)  # noqa: PTH110
