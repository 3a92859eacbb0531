"""Fitting converted servers in with each other and with those that the config has."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile
from pathlib import PurePath
from typing import Any

from attrs import define, field

from narya import limits
from narya.config.servers import mistake_in
from narya.config.table import text
from narya.errors import NaryaError, Problem
from narya.importing.conversion import Converted, OwnEntryError, convert
from narya.importing.documents import Document, table_at
from narya.importing.references import filled_in
from narya.importing.rules import Rules
from narya.importing.sources import Declared
from narya.importing.wrappers import program_of

_CONNECTION = ("command", "args", "env", "cwd", "url", "headers", "oauth")


@define
class Server:
    """An entry of config.toml, as it is to be."""

    name: str
    entry: Document
    before: Mapping[str, Any] | None = None
    """What the config has now, unless the entry is new."""
    origins: list[Converted] = field(factory=list)
    notes: list[str] = field(factory=list)

    @property
    def rules(self) -> Rules:
        return Rules.of(self.entry)

    @property
    def changes(self) -> Document:
        return {key: value for key, value in self.entry.items() if (self.before or {}).get(key) != value}

    def replaces(self, origin: Converted) -> bool:
        """Whether the agent can drop its own entry and lose no server."""
        reaches = "only_in" not in self.entry or "only_in" in origin.entry
        return reaches and (self.rules.enabled or not origin.rules.enabled)


class Plan:
    def __init__(
        self, existing: Mapping[str, Any], declared: Iterable[Declared], variables: Mapping[str, str]
    ) -> None:
        self.skipped: list[tuple[Declared, str]] = []
        self.edited: list[tuple[Declared, str]] = []
        """Those that the config has with other settings, each with how they differ."""
        self.own_entries: list[Declared] = []
        self._variables = variables
        self._taken = set(existing)
        broken = {name for name, entry in existing.items() if mistake_in(name, table_at(entry))}
        self._existing = {
            name: Server(name, dict(entry), entry) for name, entry in existing.items() if name not in broken
        }
        self._alike: dict[str, list[Server]] = defaultdict(list)
        for server in self._existing.values():
            self._alike[self._connection(server.entry)].append(server)
        origins = []
        self._twins: dict[str, list[Converted]] = defaultdict(list)
        # A server for all projects has first claim on its name.
        for each in sorted(declared, key=lambda each: each.project is not None):
            try:
                origin = convert(each)
            except OwnEntryError:
                self.own_entries.append(each)
            except ValueError as error:
                self.skipped.append((each, str(error)))
            else:
                if origin.name in broken:
                    # A second copy under another name would run without that entry's rules.
                    self.skipped.append((each, "its entry in config.toml has a mistake; mend that first"))
                else:
                    origins.append(origin)
                    self._twins[self._connection(origin.entry)].append(origin)
        for origin in origins:
            self._take(origin)
        met = [server for alike in self._alike.values() for server in alike if server.origins]
        self.servers = sorted(met, key=lambda server: server.name)
        for server in self.servers:
            server.notes += _remarks(server)

    def _take(self, origin: Converted) -> None:
        alike = self._alike[self._connection(origin.entry)]
        ranked = [(_fit(server, origin), server.name == origin.name, server) for server in alike]
        fit, _, server = max(ranked, key=lambda each: each[:2], default=(0, False, None))
        if server is None or not fit:
            # A second copy would undo the user's edits, such as a rule or a secret moved to .env.
            if reason := self._edited_namesake(origin):
                self.edited.append((origin.declared, reason))
                return
            server = Server(self._free_name(origin), dict(origin.entry))
            alike.append(server)
        entry = server.entry
        for key in ("only_in", "inherit_env"):
            if key in origin.entry and (key in entry or key == "inherit_env"):
                had = entry.get(key, [])
                entry[key] = list(dict.fromkeys([*had, *origin.entry[key]]))
        if server.before is None:
            for key in origin.entry.keys() & ("call_timeout", "connect_timeout"):
                entry[key] = max(entry.get(key, 0), origin.entry[key])
        had = server.rules.as_entry()
        entry |= {
            key: value
            for key, value in (server.rules & origin.rules).as_entry().items()
            if had.get(key) != value
        }
        server.origins.append(origin)

    def _free_name(self, origin: Converted) -> str:
        if len(self._taken) >= limits.SERVERS:
            message = f"The import would pass the limit of {limits.SERVERS:,} servers. Nothing was written."
            raise NaryaError(Problem.BAD_CONFIG, message)
        self._taken.add(name := next(name for name in _names_for(origin) if name not in self._taken))
        return name

    def _edited_namesake(self, origin: Converted) -> str | None:
        """How the config's own entry for this server differs from it, if there is one."""
        theirs = self._target(origin.entry)
        found = []
        # Identical servers were merged under the name of any one of them.
        for twin in self._twins[self._connection(origin.entry)]:
            names = _names_for(twin)
            for name in (next(names), *takewhile(self._taken.__contains__, names)):
                if (server := self._existing.get(name)) and _reaches(server, origin):
                    ours = self._target(server.entry)
                    if program_of(ours) == program_of(theirs):
                        keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
                        found.append((bool(server.origins), name, keys or ["other settings"]))
        if not found:
            return None
        _, name, keys = min(found)
        return (
            f'config.toml has it as "{name}", which differs in {", ".join(keys)}; '
            "to have both, give that entry another name"
        )

    def _target(self, entry: Document) -> Document:
        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(plain, value))
            return filled_in(text(value), self._variables)

        return {key: plain(entry[key]) for key in _CONNECTION if entry.get(key)}

    def _connection(self, entry: Document) -> str:
        target = self._target(entry)
        return json.dumps(target | {"command": PurePath(target.get("command", "")).name}, sort_keys=True)


def _names_for(origin: Converted) -> Iterator[str]:
    declared = origin.declared
    owner = declared.project.name if declared.project else declared.source.dialect.agent
    suffix = re.sub(r"\W+", "-", owner.lower())[:20].strip("-") if declared.source.is_live else ""
    stem = f"{origin.name}-{suffix}" if suffix else origin.name
    yield from dict.fromkeys([origin.name, stem])
    yield from (f"{stem}-{number}" for number in count(2))


def _reaches(server: Server, origin: Converted) -> bool:
    """False for an entry that is kept out of the project that `origin` is for."""
    return all(
        project in server.entry.get("only_in", [project]) and not _excludes(server, project)
        for project in origin.entry.get("only_in", ())
    )


def _excludes(server: Server, project: str) -> bool:
    return any(map(PurePath(project).is_relative_to, server.rules.not_in))


def _fit(server: Server, origin: Converted) -> int:
    """How well an entry with the same connection stands for `origin`. At 0 it is another server."""
    ours, theirs = server.entry.get("command"), origin.entry.get("command")
    # A bare command may have been written with its full path, for the host to find it.
    if ours != theirs and PurePath(str(ours)).name != theirs:
        return 0
    folders = server.entry.get("only_in", ())
    if "only_in" not in origin.entry:
        return 3 if "only_in" not in server.entry else int(server.name == origin.name)
    project = origin.entry["only_in"][0]
    if project in folders:
        return 3
    if "only_in" in server.entry:
        return int(server.rules == origin.rules)
    return 0 if _excludes(server, project) or not server.rules.enabled or not origin.rules.enabled else 2


def _remarks(server: Server) -> list[str]:
    remarks = []
    for origin in server.origins:
        agent, name = origin.declared.source.dialect.agent, origin.declared.name
        if server.before is None and origin is server.origins[0] and name != server.name:
            why = "that name is taken" if origin.name == name else "Narya cannot use that name"
            remarks.append(f'was "{name}" in {agent}, but {why}')
        elif server.before is None and name != server.name:
            remarks.append(f'is also "{name}" in {agent}')
        if not server.replaces(origin):
            where = "offered only in some folders" if server.rules.enabled else "switched off"
            remarks.append(f"is {where} here, so {agent} should keep its own entry")
        if server.changes:
            remarks += origin.notes
    if server.changes:
        rules = {origin.rules for origin in server.origins} | {Rules.of(server.before or server.entry)}
        if len(rules) > 1:
            remarks.append("its rules differed from one declaration to another, and the stricter ones hold")
        shown = {
            key: value
            for key, value in server.changes.items()
            if key in ("only_in", "not_in", "allow", "deny", "ask")
        }
        remarks += [f"{key}: {', '.join(values) or 'nothing'}" for key, values in shown.items()]
    return list(dict.fromkeys(remarks))
