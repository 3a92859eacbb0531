"""The tools that an agent may use. They only narrow what its session's policy allows."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from attrs import frozen

from narya.permissions.commands.matching import first_match, might_match, uncovered
from narya.permissions.commands.parsing import parse_command

BUILT_IN = ("read", "search", "edit", "write", "bash", "task", "skill", "monitor", "intercom")


class Use(NamedTuple):
    # A built-in tool, or a glob for `server__tool`.
    tool: str
    # A glob for the commands of `bash` or the agents of `task`. Empty for the whole tool.
    only: str = ""

    def __str__(self) -> str:
        return f"{self.tool}({self.only})" if self.only else self.tool

    def is_about(self, name: str) -> bool:
        return fnmatchcase(name, self.tool) if "*" in self.tool else name == self.tool


EVERY_TOOL = frozenset(map(Use, (*BUILT_IN, "*__*")))


@frozen
class ToolRights:
    """A use is allowed if every one of `lists` has it, and `denied` does not."""

    lists: frozenset[frozenset[Use]] = frozenset()
    denied: frozenset[Use] = frozenset()

    def __and__(self, other: "ToolRights") -> "ToolRights":
        return ToolRights(self.lists | other.lists, self.denied | other.denied)

    def allows(self, name: str) -> bool:
        """Whether any use of the tool might be. An MCP tool is `server__tool` in full, never a short form."""
        # A monitor runs a command.
        if name == "monitor" and not self.allows("bash"):
            return False
        # opencode joins a server and its tool with one underscore.
        spellings = name, name.replace("__", "_", 1)
        is_denied = any(use.is_about(each) for use in self.denied if not use.only for each in spellings)
        return not is_denied and self._all_have(lambda use: use.is_about(name))

    def allows_command(self, text: str) -> bool:
        """For `bash` and `monitor`. Parsing a long command takes up to a quarter of a second."""
        allowed, denied = self._globs("bash")
        if not self.allows("bash") or not (allowed or denied):
            return self.allows("bash")
        command = parse_command(text)
        if denied and (first_match(command, denied) or might_match(command, denied)):
            return False
        return not any(uncovered(command, globs) for globs in allowed)

    def allows_agent(self, name: str) -> bool:
        def is_among(globs: list[str]) -> bool:
            return any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)

        allowed, denied = self._globs("task")
        return self.allows("task") and all(map(is_among, allowed)) and not is_among(denied)

    def may_use_server(self, server: str) -> bool:
        """False if no tool of the server could be allowed."""

        def names_it(use: Use) -> bool:
            pattern, separator, _ = use.tool.partition("__")
            return bool(separator) and (fnmatchcase(server, pattern) or use.tool.startswith(f"{server}__"))

        # No tool has this name, so only a glob for all of the server's tools matches it.
        is_denied = any(use.is_about(f"{server}__\0") for use in self.denied)
        return not is_denied and self._all_have(names_it)

    def _all_have(self, fits: Callable[[Use], bool]) -> bool:
        return all(any(map(fits, uses)) for uses in self.lists)

    def _globs(self, tool: str) -> tuple[list[list[str]], list[str]]:
        """Those of each list that lacks the whole tool, and those that are denied."""

        def globs(uses: frozenset[Use]) -> list[str]:
            return [use.only for use in uses if use.tool == tool and use.only]

        return [globs(uses) for uses in self.lists if Use(tool) not in uses], globs(self.denied)


NO_TOOLS = ToolRights(frozenset([frozenset()]))
