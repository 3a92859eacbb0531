"""Reads an agent's tools as Claude Code, opencode and Copilot write them. In doubt, it allows less."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from narya.ladder.tool_rights import BUILT_IN, EVERY_TOOL, NO_TOOLS, ToolRights, Use
from narya.ladder.values import field_of, flag_of, names_of, text_of

_SYNONYMS = {
    "read": "view readfile read/readfile",
    "search": """grep glob codebase textsearch filesearch search/codebase search/textsearch
        search/filesearch""",
    "edit": "multiedit patch applypatch editfiles edit/editfiles",
    "write": "create createfile editfiles edit/editfiles edit/createfile",
    "bash": """shell execute terminal runcommands runinterminal execute/runinterminal
        runcommands/runinterminal""",
    "task": "agent runsubagent agent/runsubagent custom-agent",
    "intercom": "sendmessage",
}
_OWN_NAMES = {tool: {tool, *_SYNONYMS.get(tool, "").split()} for tool in BUILT_IN}
# Copilot writes both its own tools and a server's as `group/tool`.
_COPILOT_GROUPS = ("read", "search", "edit", "execute", "agent", "web", "vscode", "runcommands")
_MCP_NAME = re.compile(r"(?:mcp__)?([\w.*-]+?)(?:__|/)([\w.*-]+)")
_LONGEST_NAME = 256
_MOST_NAMES = 500
_PAIR = re.compile(r"""[\s{,]*+["']?([^\s:,{}"']++)["']?:\s++["']?(\w++)["']?[\s,}]*+""")
_ABSENT = object()


class ToolReader:
    """Gives `rights`, the names that were `unknown`, and whether any use `asks` first."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.unknown: list[str] = []
        self.asks = False
        self._names = 0
        self.rights = self._denying(field_of(fields, "disallowedtools"))
        if (tools := field_of(fields, "tools", default=_ABSENT)) is not _ABSENT:
            table = _table_of(tools)
            self.rights &= self._allowing(tools) if table is None else self._in_order(table.items())
        if (permission := field_of(fields, "permission", default=_ABSENT)) is not _ABSENT:
            table = _table_of(permission)
            self.rights &= self._in_order(_rules_of({"*": permission} if table is None else table))
        if self._names > _MOST_NAMES:
            self.rights = NO_TOOLS
            self.unknown = [f"more than {_MOST_NAMES} names"]

    def _allowing(self, value: Any) -> ToolRights:
        return _rights({use for name in names_of(value) or () for use in self._uses(name, denies=False)}, ())

    def _denying(self, value: Any) -> ToolRights:
        if (names := names_of(value)) is None:
            return NO_TOOLS
        return _rights(EVERY_TOOL, {use for name in names for use in self._uses(name, denies=True)})

    def _in_order(self, rules: Iterable[tuple[Any, Any]]) -> ToolRights:
        """Everything is allowed at first, and a later rule overrides an earlier one."""
        allowed = {use.tool: {use} for use in EVERY_TOOL}
        denied: set[Use] = set()
        for name, value in rules:
            action = text_of(value).lower()
            self.asks |= action == "ask"
            allows = action in ("allow", "ask") or bool(flag_of(value))
            if name == "*" and not allows:
                allowed.clear()
            for use in self._uses(str(name), denies=not allows):
                if allows:
                    allowed.setdefault(use.tool, set()).add(use)
                    denied.discard(use)
                elif use in EVERY_TOOL:
                    allowed.pop(use.tool, None)
                else:
                    denied.add(use)
        return _rights({use for uses in allowed.values() for use in uses}, denied)

    def _uses(self, written: str, denies: bool) -> list[Use]:
        self._names += 1 + written.count(",")
        if self._names > _MOST_NAMES:
            return []
        name, parenthesis, rest = written.partition("(")
        tools = _tools_named(name.strip())
        qualifier = rest[:-1].strip() if rest.endswith(")") else ""
        if tools and (not parenthesis or qualifier in ("*", "**")):
            return list(map(Use, tools))
        if qualifier and tools == ["bash"]:
            return [Use("bash", glob.strip()) for glob in re.split(r"(?<=\*),", qualifier) if glob.strip()]
        if tools == ["task"] and (agents := names_of(qualifier)):
            return [Use("task", "code" if agent == "general-purpose" else agent) for agent in agents]
        self.unknown.append(written)
        # An unknown name with `_` or `*` may be opencode's for some MCP tools.
        return list(map(Use, tools or ([name] if re.search("[_*]", name) else []))) if denies else []


def _tools_named(name: str) -> list[str]:
    if name == "*":
        return [use.tool for use in EVERY_TOOL]
    if len(name) > _LONGEST_NAME:
        return []
    plain = name.lower().removesuffix("/*")
    if "__" not in name and (
        own := [tool for tool in BUILT_IN if plain.replace("_", "") in _OWN_NAMES[tool]]
    ):
        return own
    if name.startswith("mcp__") and "__" not in name[5:]:
        name += "__*"
    match = _MCP_NAME.fullmatch(name)
    if not match or ("/" in name and match[1].lower() in _COPILOT_GROUPS):
        return []
    return [f"{match[1]}__{match[2]}"]


def _table_of(value: Any) -> Mapping[Any, Any] | None:
    """A table, or a string such as `{write: false}`."""
    if not isinstance(value, str):
        return value if isinstance(value, Mapping) else None
    table, at = {}, 0
    while pair := _PAIR.match(value, at):
        table[pair[1]], at = pair[2], pair.end()
    # What looks like a table and cannot be read denies everything.
    return None if not table else table if at == len(value) else {"*": False}


def _rules_of(permission: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in permission.items():
        for tool in ("edit", "write") if key == "edit" else (key,):
            for glob, action in value.items() if isinstance(value, Mapping) else [("*", value)]:
                yield tool if glob == "*" else f"{tool}({glob})", action


def _rights(allowed: Iterable[Use], denied: Iterable[Use]) -> ToolRights:
    uses = frozenset(allowed)
    return ToolRights(frozenset([] if uses >= EVERY_TOOL else [uses]), frozenset(denied))
