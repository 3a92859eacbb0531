"""What a session's model may do unasked.

A policy's "no" is final, and so is a `deny` rule. Then an `ask` rule wins. An `allow` rule only answers what
the policy would have asked.

Judging a path looks at the disk, which may hang, so the host calls these methods from a thread.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from time import monotonic
from typing import Literal, TypeAlias

from attrs import frozen

from narya._util import limits
from narya._util.text import one_line
from narya.config.rule_syntax import split_rule
from narya.config.sessions import PermissionRules
from narya.home import Home
from narya.model.choices import PolicyName
from narya.permissions.locations import (
    Location,
    home_folder,
    is_within,
    locate,
    locate_quickly,
    workspace_root,
)
from narya.permissions.named_paths import LONGEST_PATH, possible_paths
from narya.permissions.path_globs import PathGlob
from narya.permissions.private import PrivatePaths
from narya.wire.codec import Raw
from narya.wire.names import listed_name

Decision: TypeAlias = Literal["allow", "ask", "deny"]

_SECONDS_FOR_ARGUMENTS = 1.0
_LONGEST_SHOWN_PATH = 200
_TOO_LARGE = "its arguments are too large to be checked for private paths"
_VERBS = {"allow": "allows it", "ask": "asks about it", "deny": "denies it"}


@frozen
class Verdict:
    decision: Decision
    # A clause for a record, a person and a model, such as "~/.ssh/id_rsa is private".
    reason: str
    is_by_rule: bool = False


class Policy:
    """Making one reads nothing. It remembers where private paths lead, so make a new one for each turn."""

    def __init__(
        self,
        name: PolicyName,
        rules: PermissionRules,
        directory: Path,
        home: Home,
        environment: Mapping[str, str],
        own_folders: Sequence[Path],
    ) -> None:
        self.name, self.environment = name, environment
        self._rules: dict[Decision, Sequence[str]] = {
            "deny": rules.deny,
            "ask": rules.ask,
            "allow": rules.allow,
        }
        self._directory, self._home, self._own_folders = directory, home, own_folders
        self._user_home = home_folder(environment)

    def for_read(self, path: str) -> Verdict:
        try:
            return self.for_location("read", self.locate(path, self._directory))
        except ValueError:
            return Verdict("deny", "it is not a path")

    def for_location(self, tool: str, location: Location | None) -> Verdict:
        """For a built-in tool that reads there. With no location, only the tool's name is judged."""

        def rules(decision: Decision) -> list[str]:
            by_path = self._path_rules(decision, location) if location else []
            return by_path + self._tool_rules(decision, (tool,))

        def question() -> str | None:
            if location and self.is_private(location):
                return f"{self._private_name(location)} is private"
            return None

        return self._decide(rules, question)

    def for_mcp_call(self, server: str, tool: str, is_read_only: bool, arguments: Raw) -> Verdict:
        if self.name == "read-only" and not is_read_only:
            return Verdict("deny", 'the policy "read-only" allows no tool that may write')

        def question() -> str | None:
            may_write = None if is_read_only else "the tool is not marked read-only"
            return self._question_about(arguments) or may_write

        names = (listed_name(server, tool), f"{server}__{tool}")
        return self._decide(lambda decision: self._tool_rules(decision, names), question)

    def locate(self, path: str, directory: Path) -> Location:
        """Raises `ValueError` for text that no path can have."""
        return locate(path, str(directory), self._user_home)

    def is_private(self, location: Location) -> bool:
        return any(map(self._private.find, location))

    def objections(self, location: Location) -> set[str]:
        """The rules and the private paths that keep a file from being read unasked.

        A search leaves out each file that has more of them than the folder that it was permitted to search.
        """
        found = {*self._path_rules("deny", location), *self._path_rules("ask", location)}
        if self.name != "unrestricted":
            private = set(filter(None, map(self._private.find, set(location))))
            if private and not self._path_rules("allow", location):
                found |= private
        return found

    def may_object_in(self, folder: Location) -> bool:
        """False only if nothing in the folder has more `objections` than the folder."""
        if self._globs["deny"] or self._globs["ask"]:
            return True
        return self.name != "unrestricted" and any(map(self._private.are_any_in, set(folder)))

    def _decide(self, rules: Callable[[Decision], list[str]], question: Callable[[], str | None]) -> Verdict:
        def by_rule(decision: Decision) -> Verdict | None:
            found = rules(decision)
            return Verdict(decision, f'the rule "{found[0]}" {_VERBS[decision]}', True) if found else None

        if verdict := by_rule("deny") or by_rule("ask"):
            return verdict
        if self.name != "unrestricted" and (reason := question()):
            return by_rule("allow") or Verdict("ask", reason)
        return Verdict("allow", f'the policy "{self.name}" allows it')

    def _tool_rules(self, decision: Decision, names: Collection[str]) -> list[str]:
        return [
            rule
            for rule in self._rules[decision]
            for kind, glob in [split_rule(rule)]
            if kind is None and any(name == glob or fnmatchcase(name, glob) for name in names)
        ]

    def _path_rules(self, decision: Decision, location: Location) -> list[str]:
        if not (globs := self._globs[decision]):
            return []
        paths = set(location)
        # A link's name must not open a private file, unless the name is itself that private path.
        if decision == "allow" and len(set(map(self._private.find, paths))) > 1:
            paths = {location.real}
        return [rule for rule, glob in globs.items() if any(map(glob.matches, paths))]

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
        for folder in self._server_folders:
            with suppress(ValueError):
                location = locate_quickly(path, folder, self._user_home)
                if self.is_private(location):
                    return location
        return None

    def _private_name(self, location: Location) -> str:
        path = location.written if self._private.find(location.written) else location.real
        if self._user_home != "/" and is_within(path, self._user_home):
            path = "~" + path.removeprefix(self._user_home)
        return one_line(path, _LONGEST_SHOWN_PATH)

    @cached_property
    def _server_folders(self) -> tuple[str, str]:
        return os.path.realpath(self._directory), os.path.realpath(self._user_home)

    @cached_property
    def _private(self) -> PrivatePaths:
        return PrivatePaths(self._home, self.environment, self._own_folders)

    @cached_property
    def _globs(self) -> dict[Decision, dict[str, PathGlob]]:
        workspace = cache(lambda: str(workspace_root(self._directory)))
        return {
            # If `allow` followed links, a repository could point an allowed folder at a private one.
            decision: {
                rule: PathGlob(glob, workspace(), self._user_home, follows_links=decision != "allow")
                for rule in rules
                for kind, glob in [split_rule(rule)]
                if kind == "read" and glob
            }
            for decision, rules in self._rules.items()
        }
