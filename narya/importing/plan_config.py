"""Fitting converted servers in with each other and with those that the config has."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile
from pathlib import PurePath
from typing import Any

from attrs import asdict, define, field

from narya.config.defaults import choose_scope
from narya.config.servers import TIMING_READERS, mistake_in
from narya.config.table import read_table, seconds, text
from narya.config.types import Timing
from narya.config.variables import literal
from narya.importing.convert_entries import Converted, convert
from narya.importing.convert_variables import filled_in
from narya.importing.entry_command import is_narya, program_of
from narya.importing.entry_parts import Document, table_at
from narya.importing.handover_record import Record
from narya.importing.read_servers import Declared
from narya.importing.rules import Rules

_CONNECTION = ("command", "args", "env", "cwd", "url", "headers", "oauth")


@define(eq=False)
class Server:
    """An entry of config.toml, as it is to be."""

    name: str
    entry: Document
    before: Mapping[str, Any] | None = None
    """What the config has now, unless the entry is new."""
    origins: list[Converted] = field(factory=list)
    notes: list[str] = field(factory=list)

    @property
    def imported(self) -> Rules:
        return Rules.of(table_at(self.entry, "imported"))

    @property
    def rules(self) -> Rules:
        """The entry's own rules and its imported ones together."""
        return Rules.of(self.entry) & self.imported

    @property
    def is_enabled(self) -> bool:
        return self.entry.get("enabled") is not False

    @property
    def folders(self) -> list[str] | None:
        """The projects that it is for, or None if it is for all."""
        folders: list[str] | None = (table_at(self.entry, "imported") | self.entry).get("only_in")
        return folders

    @property
    def changes(self) -> Document:
        return {key: value for key, value in self.entry.items() if (self.before or {}).get(key) != value}


class Plan:
    def __init__(
        self,
        existing: Mapping[str, Any],
        host: Mapping[str, Any],
        declared: Iterable[Declared],
        variables: Mapping[str, str],
        record: Record,
    ) -> None:
        """`existing` and `host` are the config's tables, and `variables` are what the host has."""
        changes = [change for file in record.values() for change in file["changes"]]
        # Imported rules bind a merged entry, so a server in one must not gain another agent's rules.
        self._merged = {change["server"] for change in changes if not change["after"]} & existing.keys()
        self._timing = asdict(Timing()) | read_table(host, TIMING_READERS)[0]
        self.skipped: list[tuple[Declared, str]] = []
        self.edited: list[tuple[Declared, str]] = []
        """Servers that config.toml has with other settings, each with how they differ."""
        self.own_entries: list[Declared] = []
        """Entries that run Narya itself."""
        self._variables = variables
        self._taken = set(existing)
        broken = {name for name, entry in existing.items() if mistake_in(name, table_at(entry))}
        sound = {name: entry for name, entry in existing.items() if name not in broken}
        self._existing = {name: Server(name, dict(entry), entry) for name, entry in sound.items()}
        self._by_connection: dict[str, list[Server]] = defaultdict(list)
        for server in self._existing.values():
            self._by_connection[self._connection(server.entry)].append(server)
        origins, shell = [], {**variables, **os.environ}
        self._identical: dict[str, list[Converted]] = defaultdict(list)
        # A server for all projects has first claim on its name.
        for each in sorted(declared, key=lambda each: each.project is not None):
            if is_narya(each.entry):
                self.own_entries.append(each)
                continue
            try:
                origin = convert(each, shell)
                if origin.name in broken:
                    # A second copy under another name would run without that entry's rules.
                    raise ValueError("its entry in config.toml has a mistake; mend that first")
            except ValueError as error:
                self.skipped.append((each, str(error)))
            else:
                origins.append(origin)
                self._identical[self._connection(origin.entry)].append(origin)
        for origin in origins:
            self._assign(origin)
        used = [server for alike in self._by_connection.values() for server in alike if server.origins]
        self.servers = sorted(used, key=lambda server: server.name)
        for server in self.servers:
            self._finish(server)

    def has_same_connection(self, server: Server, origin: Converted) -> bool:
        return self._connection(server.entry) == self._connection(origin.entry)

    def _finish(self, server: Server) -> None:
        scope, _ = choose_scope(server.entry)
        if server.before is None:
            server.entry["scope"] = scope
            if not any(origin.rules.enabled for origin in server.origins):
                server.entry["enabled"] = False
        elif scope != server.entry.get("scope", "host") == "host":
            server.notes.append(f'is shared by all; to follow each agent, give it scope = "{scope}"')
        server.notes += _notes_on(server)

    def _assign(self, origin: Converted) -> None:
        """Join an agent's server to the entry of config.toml that matches it best, or to a new one."""
        alike = self._by_connection[self._connection(origin.entry)]
        merged = [each for each in alike if each.name in self._merged]
        too_lax = [each for each in merged if not each.rules.covers(origin.rules)]
        usable = [each for each in alike if each not in too_lax]
        ranked = [(_match_rank(each, origin), each.name == origin.name, each) for each in usable]
        fit, _, server = max(ranked, key=lambda each: each[:2], default=(0, False, None))
        change = origin.declared.change
        if change and change["server"] in self._existing:
            server = self._existing[change["server"]]
        elif server is None or not fit:
            # A second copy would undo the user's edits, such as a rule or a secret moved to .env.
            if not too_lax and (reason := self._how_edited(origin)):
                self.edited.append((origin.declared, reason))
                return
            name = next(name for name in _names_for(origin) if name not in self._taken)
            self._taken.add(name)
            server = Server(name, dict(origin.entry))
            alike.append(server)
        self._join(server, origin)

    def _join(self, server: Server, origin: Converted) -> None:
        entry, project = server.entry, _project(origin)
        if "inherit_env" in origin.entry and "command" in entry and not origin.declared.change:
            inherited = [*entry.get("inherit_env", []), *origin.entry["inherit_env"]]
            entry["inherit_env"] = list(dict.fromkeys(inherited))
        # The agent still applies its own timeout, so Narya's only needs to be at least as long.
        for key, time in origin.declared.timeouts.items():
            if time > seconds(entry.get(key, self._timing[key])):
                entry[key] = time

        imported, had = dict(table_at(entry, "imported")), server.imported
        if project and "only_in" in entry and project not in entry["only_in"]:
            entry["only_in"] = [*entry["only_in"], project]
        elif project and ("only_in" in imported or not (server.origins or server.before)):
            imported["only_in"] = list(dict.fromkeys([*imported.get("only_in", []), project]))
        if not server.rules.covers(origin.rules) and server.name not in self._merged:
            rules = (had & origin.rules).as_entry()
            imported |= {key: value for key, value in rules.items() if had.as_entry().get(key) != value}
        if imported:
            entry["imported"] = imported
        server.origins.append(origin)

    def _how_edited(self, origin: Converted) -> str | None:
        """How the config's own entry for this server differs from it, if there is one."""
        theirs = self._target(origin.entry)
        found = []
        # Identical servers were merged under the name of any one of them.
        for each in self._identical[self._connection(origin.entry)]:
            names = _names_for(each)
            for name in (next(names), *takewhile(self._taken.__contains__, names)):
                if (server := self._existing.get(name)) and _serves_project(server, origin):
                    ours = self._target(server.entry)
                    if program_of(ours) == program_of(theirs):
                        keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
                        found.append((bool(server.origins), name, keys or ["other settings"]))
        if not found:
            return None
        _, name, keys = min(found)
        advice = "to have both, give that entry another name"
        return f'config.toml has it as "{name}", which differs in {", ".join(keys)}; {advice}'

    def _target(self, entry: Document) -> Document:
        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(plain, value))
            return filled_in(text(value), self._variables)

        # Earlier versions of import set a project's server's cwd to the project, so that cwd is ignored.
        implied = ["cwd"] if [entry.get("cwd")] == entry.get("only_in") else []
        return {key: plain(entry[key]) for key in _CONNECTION if entry.get(key) and key not in implied}

    def _connection(self, entry: Document) -> str:
        target = self._target(entry)
        return json.dumps(target | {"command": PurePath(target.get("command", "")).name}, sort_keys=True)


def _names_for(origin: Converted) -> Iterator[str]:
    declared = origin.declared
    owner = declared.project.name if declared.project else declared.source.dialect.agent
    suffix = re.sub(r"\W+", "-", owner.lower())[:20].strip("-") if declared.source.is_in_use else ""
    stem = f"{origin.name}-{suffix}" if suffix else origin.name
    yield from dict.fromkeys([origin.name, stem])
    yield from (f"{stem}-{number}" for number in count(2))


def _project(origin: Converted) -> str | None:
    return literal(origin.declared.project) if origin.declared.project else None


def _serves_project(server: Server, origin: Converted) -> bool:
    """False for an entry that is kept out of `origin`'s project, or that came from another project."""
    if not (project := _project(origin)):
        return "only_in" not in table_at(server.entry, "imported")
    return project in (server.folders or [project]) and not _excludes(server, project)


def _excludes(server: Server, project: str) -> bool:
    return any(map(PurePath(project).is_relative_to, server.rules.not_in))


def _match_rank(server: Server, origin: Converted) -> int:
    """How well an entry with the same connection matches `origin`, up to 3. At 0 it does not match."""
    ours, theirs = server.entry.get("command"), origin.entry.get("command")
    # A bare command may have been written with its full path, for the host to find it.
    if ours != theirs and PurePath(str(ours)).name != theirs:
        return 0
    project, folders = _project(origin), server.folders
    if project is None:
        return 3 if folders is None else int(server.name == origin.name)
    if project in (folders or ()):
        return 3
    if folders is not None:
        is_pinned = "cwd" in server.entry and "cwd" not in origin.entry
        return int(not is_pinned and server.rules == origin.rules.as_imported())
    return 0 if _excludes(server, project) or not server.is_enabled else 2


def _notes_on(server: Server) -> list[str]:
    notes = []
    for origin in server.origins:
        agent, name = origin.declared.source.dialect.agent, origin.declared.name
        if server.before is None and origin is server.origins[0] and name != server.name:
            why = "that name is taken" if origin.name == name else "Narya cannot use that name"
            notes.append(f'was "{name}" in {agent}, but {why}')
        elif server.before is None and name != server.name:
            notes.append(f'is also "{name}" in {agent}')
        if server.changes:
            notes += origin.notes
    if "imported" in server.changes:
        if len({origin.rules.as_imported() for origin in server.origins}) > 1:
            notes.append("its rules differ between agents; for other callers, the stricter ones hold")
        imported = server.entry["imported"]
        notes += [f"imported.{key}: {', '.join(values) or 'nothing'}" for key, values in imported.items()]
    return list(dict.fromkeys(notes))
