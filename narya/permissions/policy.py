"""What a session's model may do unasked with files and with MCP tools.

A policy's "no" is final, and so is a `deny` rule. Then an `ask` rule wins. An `allow` rule only answers what
the policy would have asked.

Judging a path looks at the disk, which may hang, so the host calls these methods from a thread.
"""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import monotonic

from narya._util import limits
from narya._util.text import one_line
from narya.config.sessions import SessionSettings
from narya.home import Home
from narya.model.choices import PolicyName
from narya.permissions.hard_links import id_of, names_in
from narya.permissions.locations import (
    Location,
    comparable,
    home_folder,
    is_within,
    locate,
    locate_quickly,
    workspace_root,
)
from narya.permissions.named_paths import LONGEST_PATH, possible_paths
from narya.permissions.private import PrivatePaths
from narya.permissions.protected import protected_paths, writable_folders
from narya.permissions.session_rules import SessionRules
from narya.permissions.verdicts import Decision, Verdict, by_rule
from narya.wire.codec import Raw
from narya.wire.names import listed_name

_SECONDS_FOR_ARGUMENTS = 1.0
_LONGEST_SHOWN_PATH = 200
_TOO_LARGE = "its arguments are too large to be checked for private paths"


class Policy:
    """Making one reads nothing. It remembers where private paths lead, so make a new one for each turn."""

    def __init__(
        self,
        current_name: Callable[[], PolicyName],
        settings: SessionSettings,
        directory: Path,
        home: Home,
        environment: Mapping[str, str],
        own_folders: Sequence[Path],
    ) -> None:
        """The name is asked for each time, since a session's policy may be narrowed during a turn."""
        self.settings, self.directory, self.environment = settings, directory, environment
        self._current_name, self.home, self._own_folders = current_name, home, own_folders
        self._user_home = home_folder(environment)
        self.rules = SessionRules(settings.permissions, directory, self._user_home)

    @property
    def name(self) -> PolicyName:
        return self._current_name()

    @property
    def permits(self) -> Verdict:
        return Verdict("allow", f'the policy "{self.name}" allows it')

    @cached_property
    def workspace(self) -> str | None:
        """A real path. The user's home, a folder above it and a private folder are no workspace."""
        return next((each for each in self._possible_workspaces if not self.private.find(each)), None)

    @cached_property
    def private(self) -> PrivatePaths:
        return PrivatePaths(self.home, self.environment, self._own_folders, self._possible_workspaces[:1])

    @cached_property
    def writable(self) -> list[str]:
        """The other folders that the user lets a model write, with their links unresolved."""
        return [self.locate(folder).written for folder in self.settings.writable]

    def writable_folder_of(self, path: str) -> str | None:
        with suppress(OSError):
            folders = writable_folders(self.workspace, self.writable)
            return next((folder for folder in folders if is_within(path, folder)), None)
        return None

    @cached_property
    def own_installation(self) -> list[str]:
        """The host runs programs from its virtualenv outside the sandbox, so a model may not change it."""
        prefix, workspace = os.path.realpath(sys.prefix), self.workspace
        return [prefix] if workspace and prefix != workspace and is_within(prefix, workspace) else []

    def for_read(self, tool: str, location: Location | None) -> Verdict:
        """With no location, only the tool's name is judged."""

        def rules(decision: Decision) -> list[str]:
            by_path = self._path_rules(decision, "read", location) if location else []
            return by_path + self.rules.about_tool(decision, (tool,))

        def question() -> Verdict | None:
            if location and (reason := self._why_private(location)):
                return Verdict("ask", reason, grants=(f"read({location.real})",))
            return None

        return self._decide(rules, question)

    def for_write(self, tool: str, location: Location) -> Verdict:
        if self.name == "read-only":
            return Verdict("deny", 'the policy "read-only" allows no change to a file')

        def rules(decision: Decision) -> list[str]:
            return self._path_rules(decision, "edit", location) + self.rules.about_tool(decision, (tool,))

        def question() -> Verdict | None:
            reason = self._why_private(location) or self._why_not_writable(location.real)
            return Verdict("ask", reason, grants=(f"edit({location.real})",)) if reason else None

        return self._decide(rules, question)

    def for_mcp_call(self, server: str, tool: str, is_read_only: bool, arguments: Raw) -> Verdict:
        if self.name == "read-only" and not is_read_only:
            return Verdict("deny", 'the policy "read-only" allows no tool that may write')
        names = (listed_name(server, tool), f"{server}__{tool}")

        def question() -> Verdict | None:
            if reason := self._question_about(arguments):
                return Verdict("ask", reason)
            return (
                None if is_read_only else Verdict("ask", "the tool is not marked read-only", grants=names[:1])
            )

        return self._decide(lambda decision: self.rules.about_tool(decision, names), question)

    def locate(self, path: str) -> Location:
        """Raises `ValueError` for text that no path can have."""
        return locate(path, str(self.directory), self._user_home)

    def is_private(self, location: Location) -> bool:
        return any(map(self.private.find, location))

    def objections(self, location: Location) -> set[str]:
        """The rules and the private paths that keep a file from being read unasked."""
        found = {*self._path_rules("deny", "read", location), *self._path_rules("ask", "read", location)}
        if self.name != "unrestricted":
            private = set(filter(None, map(self.private.find, set(location))))
            if private and not self._path_rules("allow", "read", location):
                found |= private
        return found

    def withheld_in(self, folder: Location, names: Collection[str]) -> set[str]:
        """The files that have more `objections` than their folder, which a search of it leaves out.

        It goes rule by rule, which is several times as fast as file by file.
        """
        answered, withheld = self.objections(folder), set[str]()
        for decision in ("deny", "ask"):
            for glob, rule in self.rules.globs(decision, "read").items():
                for path in () if rule in answered else set(folder):
                    withheld.update(self.rules.path_glob(decision, glob).matching(path, names))
        if self.is_private(folder) or any(map(self.private.are_any_in, set(folder))):
            files = ((name, folder.joined(name)) for name in names)
            withheld.update(
                name for name, file in files if self.is_private(file) and self.objections(file) - answered
            )
        return withheld

    def may_object_in(self, folder: Location) -> bool:
        """False only if nothing in the folder has more `objections` than the folder."""
        if self.rules.globs("deny", "read") or self.rules.globs("ask", "read"):
            return True
        return self.name != "unrestricted" and any(map(self.private.are_any_in, set(folder)))

    def _decide(
        self, rules: Callable[[Decision], list[str]], question: Callable[[], Verdict | None]
    ) -> Verdict:
        def ruled(decision: Decision) -> Verdict | None:
            found = rules(decision)
            return by_rule(decision, found[0]) if found else None

        if verdict := ruled("deny") or ruled("ask"):
            return verdict
        if self.name != "unrestricted" and (verdict := question()):
            return ruled("allow") or verdict
        return self.permits

    def _path_rules(self, decision: Decision, kind: str, location: Location) -> list[str]:
        if not self.rules.globs(decision, kind):
            return []
        paths = set(location)
        # A link's name must not open its target, unless the name is itself the private path that is read.
        if decision == "allow" and (kind == "edit" or len(set(map(self.private.find, paths))) > 1):
            paths = {location.real}
        return self.rules.about_paths(decision, kind, paths)

    def _why_private(self, location: Location) -> str | None:
        return f"{self._private_name(location)} is private" if self.is_private(location) else None

    def _why_not_writable(self, path: str) -> str | None:
        if (folder := self.writable_folder_of(path)) is None:
            return f"{self._shown(path)} is outside the workspace"
        protected = [comparable(each) for each in (*protected_paths(folder), *self.own_installation)]

        def is_protected(name: str) -> bool:
            return any(is_within(comparable(name), each) for each in protected)

        if is_protected(path):
            return f"{self._shown(path)} is protected, since other programs obey it"
        with suppress(OSError):
            if (status := os.stat(path)).st_nlink > 1 and os.path.isfile(path):
                names = [name for name, _ in names_in(folder, {id_of(status)}) if not is_protected(name)]
                if len(names) < status.st_nlink:
                    return f"{self._shown(path)} is a hard link to a file that is protected, or elsewhere"
        return None

    def _question_about(self, arguments: Raw) -> str | None:
        if len(arguments) > limits.ASKED_ARGUMENT_BYTES:
            return _TOO_LARGE
        deadline, seen = monotonic() + _SECONDS_FOR_ARGUMENTS, set()
        try:
            for path in possible_paths(arguments, {**self.environment, "HOME": self._user_home}):
                if monotonic() > deadline:
                    return _TOO_LARGE
                if path not in seen and len(path) <= LONGEST_PATH:
                    seen.add(path)
                    if location := self._private_location(path):
                        return f"its arguments name {self._private_name(location)}, which is private"
        except ValueError:
            return "its arguments cannot be checked for private paths"
        return None

    def _private_location(self, path: str) -> Location | None:
        # A tool server runs in the session's directory or in the user's home folder.
        for folder in self._real_directory_and_home:
            with suppress(ValueError):
                location = locate_quickly(path, folder, self._user_home)
                if self.is_private(location):
                    return location
        return None

    def _private_name(self, location: Location) -> str:
        return self._shown(location.written if self.private.find(location.written) else location.real)

    def _shown(self, path: str) -> str:
        if self._user_home != "/" and is_within(path, self._user_home):
            path = "~" + path.removeprefix(self._user_home)
        return one_line(path, _LONGEST_SHOWN_PATH)

    @cached_property
    def _real_directory_and_home(self) -> tuple[str, str]:
        return os.path.realpath(self.directory), os.path.realpath(self._user_home)

    @cached_property
    def _possible_workspaces(self) -> list[str]:
        # The directory comes second, for a project inside a home folder that is itself a repository.
        directory, user_home = self._real_directory_and_home
        homes = (user_home, os.path.realpath(home_folder(os.environ)))
        folders = (str(workspace_root(self.directory)), directory)
        return [folder for folder in folders if not any(is_within(home, folder) for home in homes)]
