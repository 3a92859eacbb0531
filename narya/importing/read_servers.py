"""The servers in an agent's file, each with the rules and timeouts that hold for it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from narya._util import limits
from narya.config.loading import unreadable
from narya.config.table import seconds, text
from narya.config.text_spans import Keys
from narya.config.variables import literal
from narya.errors import NaryaError
from narya.importing.dialects import Dialect, files_matching, locate
from narya.importing.entry_parts import Document, runs_through_narya, table_at
from narya.importing.entry_transport import restored
from narya.importing.find_files import Source, exists, is_entry
from narya.importing.handover_record import Change, Record
from narya.importing.parse_files import read_document
from narya.importing.read_rules import RuleReader, gemini_policy, gemini_policy_files
from narya.importing.rules import Rules, strictest

_Settings = list[tuple[RuleReader, Document]]


@frozen(eq=False)
class Declared:
    """One server as an agent has it."""

    source: Source
    table: Keys
    """The keys that lead to its table of servers."""
    name: str
    entry: Any
    project: Path | None
    rules: Rules = field(factory=Rules)
    problem: str | None = None
    """Why its rules cannot be read, which keeps it from being imported."""
    timeouts: dict[str, float] = field(factory=dict)
    change: Change | None = None
    """Its handover, if it runs through Narya already. `entry` then has the transport that it had before."""

    @property
    def written(self) -> Document:
        """The entry as its file has it now."""
        return table_at(self.source.document, *self.table, self.name)


def declared_in(source: Source, record: Record) -> list[Declared]:
    """Raises `NaryaError` if a file with rules for these servers cannot be read."""
    dialect = source.dialect
    own = _entries(source, record, (), source.project)
    projects = table_at(source.document, "projects") if dialect.has_projects and not source.project else {}
    local = {Path(each): _entries(source, record, ("projects", each), Path(each)) for each in projects}
    if not own and not any(local.values()):
        return []
    documents = [source.document]
    if source.is_in_use and dialect.rules:
        # An agent merges its files, so a server's rules may be in another than its entry.
        paths = [locate(file) for file in dialect.files]
        paths += [source.project / file for file in dialect.project_files] if source.project else []
        documents += [read_document(path) for path in paths if path != source.path]
    project_tables = _project_tables(documents if dialect.has_projects else [])
    common = _inline(dialect, documents)
    if source.is_in_use:
        common += _read({locate(file): read for file, read in dialect.rule_files.items()})
        common += _read({path: gemini_policy for _, each in common for path in gemini_policy_files(each)})
    if source.is_in_use and dialect.merges_entries:
        own = _keep_if_split(source, own)

    def settings_of(project: Path) -> _Settings:
        files = {project / file: read for file, read in dialect.project_rule_files.items()}
        return common + _inline(dialect, project_tables[project.resolve()]) + _read(files)

    if source.project:
        settings = settings_of(source.project)
        return [_with_settings(settings, each) for each in own]
    by_project = {project: settings_of(project) for project in local if exists(project)}
    servers = [_with_projects(_with_settings(common, each), by_project, local) for each in own]
    for project, entries in local.items():
        servers += [_with_settings(by_project.get(project, common), each) for each in entries]
    return servers


def _project_tables(documents: list[Document]) -> defaultdict[Path, list[Document]]:
    """Each project's settings by its real path, since a project may be named through a link."""
    tables = defaultdict(list)
    for document in documents:
        for folder, table in table_at(document, "projects").items():
            if exists(Path(folder)):
                tables[Path(folder).resolve()].append(table_at(table))
    return tables


def _with_projects(
    server: Declared, settings: dict[Path, _Settings], local: dict[Path, list[Declared]]
) -> Declared:
    """Keep a server out of each project that replaces it, switches it off or has more rules for it."""
    if server.problem or not server.rules.enabled:
        return server
    common = server.rules
    for project, each in settings.items():
        there = _with_settings(each, evolve(server, rules=Rules()))
        if there.problem:
            return there
        if there.rules != common or any(other.name == server.name for other in local[project]):
            apart = Rules(not_in=frozenset([literal(project)]), keeps_transport=there.rules.keeps_transport)
            there = evolve(there, rules=apart)
        server = evolve(there, rules=server.rules & there.rules)
    return server


def _keep_if_split(source: Source, entries: list[Declared]) -> list[Declared]:
    """Keep the transport of an entry if the agent would add another file's args or url to `narya mcp`."""
    dialect, project = source.dialect, source.project or Path.cwd()
    # An entry of the same name does no harm if it has none of the transport, or replaces all of it.
    harmless: tuple[set[str], ...] = (set(), {"command"} if dialect.command_is_list else {"command", "args"})
    kept = {}
    for path in {*map(locate, dialect.files), *map(project.joinpath, dialect.project_files)} - {source.path}:
        with suppress(NaryaError):
            for _, name, entry in _servers(Source.read(dialect, path), ()):
                if table_at(entry).keys() & {"command", "args", "url"} not in harmless:
                    kept[name] = Rules(keeps_transport=f"the agent joins it with its namesake in {path}")
    return [evolve(each, rules=kept.get(each.name, each.rules)) for each in entries]


def _with_settings(settings: _Settings, server: Declared) -> Declared:
    """The server, with the rules and timeouts that these settings give it."""
    entry, dialect = table_at(server.entry), server.source.dialect
    try:
        rules = strictest(read(document, server.name, entry) for read, document in settings)
    except ValueError as error:
        return evolve(server, problem=str(error))
    timeouts, documents = dict(server.timeouts), [document for _, document in settings]
    # Claude Code takes its `env` settings from the shell too.
    tables = [entry, *documents, *(each.get(dialect.root) for each in documents), {"env": dict(os.environ)}]
    their_keys = {"call_timeout": dialect.call_timeouts, "connect_timeout": dialect.connect_timeouts}
    for ours, keys in their_keys.items():
        for key, table in product(keys, tables):
            *parents, last = key.split(".")
            per_second = 1 if dialect.times_in_seconds and not key.endswith("_ms") else 1000
            with suppress(ValueError):
                time = seconds(float(text(table_at(table, *parents).get(last))) / per_second)
                timeouts[ours] = max(timeouts.get(ours, 0), int(time) if time.is_integer() else time)
    return evolve(server, rules=server.rules & rules, timeouts=timeouts)


def _entries(source: Source, record: Record, within: Keys, project: Path | None) -> list[Declared]:
    recorded = record[str(source.path)]["changes"] if str(source.path) in record else []
    changes = {(tuple(change["table"]), change["name"]): change for change in recorded}
    entries = []
    for keys, name, entry in _servers(source, within):
        change = changes.get((keys, name))
        if change and change["after"] and runs_through_narya(entry, change["server"]):
            entry = restored(entry, change["before"], change["after"])
        else:
            change = None
        entries.append(Declared(source, keys, name, entry, project, change=change))
    if len(entries) > limits.SERVERS:
        raise unreadable(source.path, f"it is over the limit of {limits.SERVERS:,} servers")
    return entries


def _servers(source: Source, within: Keys) -> Iterator[tuple[Keys, str, Any]]:
    root, table = source.dialect.root, table_at(source.document, *within)
    if not isinstance(table.get(root) or {}, dict):
        raise unreadable(source.path, f'"{root}" is not a table of servers by name')
    if root not in table and not within and (source.path.name.endswith("mcp.json") or not source.is_in_use):
        yield from (((), name, entry) for name, entry in table.items() if is_entry(entry))
    for name, entry in table_at(table, root).items():
        # In opencode's newer form, "mcp" holds "servers" and "timeout".
        if root != "mcp" or name not in ("servers", "timeout") or is_entry(entry):
            yield (*within, root), name, entry
        elif name == "servers":
            yield from (((root, name), *each) for each in table_at(entry).items())


def _inline(dialect: Dialect, documents: list[Document]) -> _Settings:
    return [(dialect.rules, document) for document in documents] if dialect.rules else []


def _read(files: dict[Path, RuleReader]) -> _Settings:
    return [(read, read_document(path)) for glob, read in files.items() for path in files_matching(glob)]
