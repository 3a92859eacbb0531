"""The rules that agents keep outside a server's entry. Each reader takes settings, a name and its entry."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

from attrs import evolve

from narya.importing.entry_parts import Document, command_line, list_at, table_at
from narya.importing.rules import Rules, is_true, names, only, strictest, tools_under

RuleReader: TypeAlias = Callable[[Document, str, Document], Rules]

_EVERY_TOOL = frozenset("*")
_BY_TRANSPORT = "a rule of the agent matches servers by their command or URL"
_URL = re.compile(r"(?P<origin>(?:[^/]*//)?[^/?#]*)(?P<rest>.*)", re.DOTALL)
_DEFAULT_PORT = re.compile(r"(^https://.*(?=:443$)|^http://.*(?=:80$)):\d+$")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_CURSOR_RULE = re.compile(r"Mcp\(\s*([^:,]*?)\s*(?:[:,]\s*(.*?)\s*)?\)", re.IGNORECASE)


def claude_code(settings: Document, name: str, entry: Document) -> Rules:
    server = f"mcp__{identifier(name)}"

    def tools(effect: str) -> frozenset[str]:
        rules = names(table_at(settings, "permissions").get(effect))
        globs = {rule.partition("(")[0] if rule.startswith("mcp__") else rule for rule in rules}
        return _EVERY_TOOL if server in globs else tools_under(f"{server}__", globs)

    def listed(key: str, kinds: list[str]) -> bool:
        values = [(kind, table_at(item).get(kind)) for item in list_at(settings, key) for kind in kinds]
        return any(_CLAUDE_MATCHERS[kind](value, name, entry) for kind, value in values if value)

    # Once an allowlist has a command or a URL, a name no longer admits a server of that kind.
    own_kind = "serverUrl" if "url" in entry else "serverCommand"
    kinds = {kind for item in list_at(settings, "allowedMcpServers") for kind in table_at(item)}
    deciding = [own_kind if own_kind in kinds else "serverName"]
    admitted = settings.get("allowedMcpServers") is None or listed("allowedMcpServers", deciding)
    off = names(settings.get("disabledMcpServers")) | names(settings.get("disabledMcpjsonServers"))
    return Rules(
        deny=tools("deny"),
        ask=tools("ask"),
        enabled=name not in off and admitted and not listed("deniedMcpServers", list(_CLAUDE_MATCHERS)),
        keeps_transport=_BY_TRANSPORT if kinds & {own_kind, "serverCommand"} else "",
    )


def claude_code_exclusive(*_: object) -> Rules:
    """Where a managed list of servers exists, Claude Code runs no other."""
    return Rules(enabled=False)


def _url_matches(pattern: Any, url: Any) -> bool:
    """A pattern with no path matches every path, and the case of a host's name does not count."""
    wanted, given = (_URL.fullmatch(str(each)) for each in (pattern, url))
    assert wanted and given  # noqa: PT018

    def fits(glob: str, text: str) -> bool:
        return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", glob))

    origins = (_DEFAULT_PORT.sub(r"\1", each["origin"].lower().rstrip(".")) for each in (wanted, given))
    return bool(url) and fits(*origins) and fits(wanted["rest"] or "*", given["rest"] or "/")


_CLAUDE_MATCHERS: dict[str, Callable[[Any, str, Document], bool]] = {
    "serverName": lambda value, name, _: value == name,
    "serverCommand": lambda value, _, entry: _expanded(value) == _expanded(command_line(entry)),
    "serverUrl": lambda value, _, entry: _url_matches(_expanded(value), _expanded(entry.get("url", ""))),
}


def _expanded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_expanded, value))
    return _VARIABLE.sub(lambda each: os.environ.get(each[1]) or each[2] or each[0], str(value))


def cursor(settings: Document, name: str, _: Document) -> Rules:
    rules = map(_CURSOR_RULE.fullmatch, names(table_at(settings, "permissions").get("deny")))
    return Rules(deny=frozenset(rule[2] or "*" for rule in rules if rule and fnmatchcase(name, rule[1])))


def gemini(settings: Document, name: str, _: Document) -> Rules:
    mcp = table_at(settings, "mcp")
    allowed = names(mcp.get("allowed")) | names(settings.get("allowMCPServers"))
    excluded = names(mcp.get("excluded")) | names(settings.get("excludeMCPServers"))
    tools = names(table_at(settings, "tools").get("exclude")) | names(settings.get("excludeTools"))
    admitted = not allowed or name.lower() in map(str.lower, allowed)
    enabled = admitted and name.lower() not in map(str.lower, excluded)
    asked = names(table_at(settings, "tools").get("confirmationRequired"))
    return Rules(deny=_gemini_tools(name, tools), ask=_gemini_tools(name, asked), enabled=enabled)


def gemini_policy_files(settings: Document) -> list[Path]:
    listed = [each for key in ("policyPaths", "adminPolicyPaths") for each in list_at(settings, key)]
    paths = [Path(os.path.abspath(os.path.expanduser(str(each)))) for each in listed]  # noqa: PTH100, PTH111
    return [path if path.suffix == ".toml" else path / "*.toml" for path in paths]


def gemini_switches(switches: Document, name: str, _: Document) -> Rules:
    return Rules(enabled=is_true(table_at(switches, name.lower().strip()).get("enabled"), True))


def gemini_policy(policy: Document, name: str, _: Document) -> Rules:
    def read(rule: Document) -> Rules:
        tools = names(rule.get("toolName"))
        if "mcpName" not in rule:
            tools = _gemini_tools(name, tools)
        elif fnmatchcase(name, str(rule["mcpName"])):
            tools = tools or _EVERY_TOOL
        else:
            return Rules()
        return _rules_for(rule.get("decision"), tools)

    return strictest(read(table_at(rule)) for rule in list_at(policy, "rule"))


def codex(_: Document, __: str, entry: Document) -> Rules:
    rules = [_rules_for(entry.get("default_tools_approval_mode"), _EVERY_TOOL)]
    for tool, settings in table_at(entry, "tools").items():
        enabled = is_true(table_at(settings).get("enabled"), True)
        rules.append(_rules_for(table_at(settings).get("approval_mode") if enabled else "deny", names(tool)))
    return strictest(rules)


def codex_requirements(requirements: Document, name: str, _: Document) -> Rules:
    """An administrator's list admits a server by its name together with its command or URL."""
    if "mcp_servers" not in requirements:
        return Rules()
    return Rules(enabled=name in table_at(requirements, "mcp_servers"), keeps_transport=_BY_TRANSPORT)


def opencode(settings: Document, name: str, _: Document) -> Rules:
    switches = table_at(settings, "tools").items()
    switched = [(glob, "allow" if is_true(on, True) else "deny") for glob, on in switches]
    rules = Rules()
    listed = [
        # An exception for some resources does not lift a rule for the whole tool.
        (str(rule.get("action")), rule.get("effect"))
        for rule in map(table_at, list_at(settings, "permissions"))
        if rule.get("effect") != "allow" or rule.get("resource", "*") == "*"
    ]
    for glob, action in [*switched, *table_at(settings, "permission").items(), *listed]:
        # A bare "*" is opencode's default, which goes on to apply to Narya's tools.
        tools = tools_under(f"{identifier(name)}_", {glob} - {"*"})
        if not tools:
            continue
        actions = list(action.values()) if isinstance(action, dict) else [action]
        # The last rule that matches wins, so one that follows "deny them all" makes an exception.
        if "deny" not in actions and "*" in tools:
            rules = Rules()
        elif "deny" not in actions and "*" in rules.deny:
            rules = Rules(allow=tools)
        elif "deny" not in actions and rules.allow is not None:
            rules = evolve(rules, allow=rules.allow | tools)
        rules &= strictest(_rules_for(each, tools) for each in actions)
    return rules


def zed(settings: Document, name: str, _: Document) -> Rules:
    agent = table_at(settings, "agent")
    profile = table_at(agent, "profiles", str(agent.get("default_profile", "write")))
    switches = table_at(profile, "context_servers", name, "tools")
    on = [tool for tool, switch in switches.items() if is_true(switch, True)]
    takes_all = is_true(profile.get("enable_all_context_servers"), True)
    rules = Rules(allow=only(None if takes_all else on), deny=frozenset(switches).difference(on))
    for key, value in table_at(agent, "tool_permissions", "tools").items():
        rule, tools = table_at(value), tools_under(f"mcp:{name}:", [key])
        rules &= _rules_for("deny" if rule.get("always_deny") else rule.get("default"), tools)
        rules &= _rules_for("ask" if rule.get("always_confirm") else None, tools)
    return rules


def _rules_for(decision: Any, tools: frozenset[str]) -> Rules:
    if decision == "deny":
        return Rules(deny=tools)
    return Rules(ask=tools) if decision in ("ask", "ask_user", "confirm", "prompt", "writes") else Rules()


def _gemini_tools(name: str, tools: frozenset[str]) -> frozenset[str]:
    # A name with no server in it matches a tool of any server.
    bare = {tool for tool in tools if not re.search(r"^mcp_|__|\(", tool)}
    return tools_under(f"{name}__", tools) | tools_under(f"mcp_{name}_", tools) | bare


def identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
