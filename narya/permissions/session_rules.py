"""Finding the rules of `[permissions]` that are about a call."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from narya.config.rule_syntax import split_rule
from narya.config.sessions import PermissionRules
from narya.permissions.locations import workspace_root
from narya.permissions.path_globs import PathGlob
from narya.permissions.verdicts import Decision


class SessionRules:
    def __init__(self, rules: PermissionRules, directory: Path, user_home: str) -> None:
        self._directory, self._user_home = directory, user_home
        self._globs: dict[tuple[str, str | None], dict[str, str]] = {}
        self._path_globs: dict[tuple[Decision, str], PathGlob] = {}
        for decision, listed in (("deny", rules.deny), ("ask", rules.ask), ("allow", rules.allow)):
            for rule in listed:
                kind, glob = split_rule(rule)
                self._globs.setdefault((decision, kind), {})[glob] = rule

    def globs(self, decision: Decision, kind: str | None) -> dict[str, str]:
        """Each with its rule, as the user wrote it."""
        return self._globs.get((decision, kind), {})

    def about_tool(self, decision: Decision, names: Collection[str]) -> list[str]:
        return [
            rule
            for glob, rule in self.globs(decision, None).items()
            if any(name == glob or fnmatchcase(name, glob) for name in names)
        ]

    def about_paths(self, decision: Decision, kind: str, paths: Collection[str]) -> list[str]:
        return [
            rule
            for glob, rule in self.globs(decision, kind).items()
            if any(map(self.path_glob(decision, glob).matches, paths))
        ]

    def path_glob(self, decision: Decision, glob: str) -> PathGlob:
        if (decision, glob) not in self._path_globs:
            # If `allow` followed links, a repository could point an allowed folder at a private one.
            compiled = PathGlob(glob, self._root, self._user_home, follows_links=decision != "allow")
            self._path_globs[decision, glob] = compiled
        return self._path_globs[decision, glob]

    @cached_property
    def _root(self) -> str:
        return str(workspace_root(self._directory))
