"""From one server as an agent declares it to an entry for config.toml."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from attrs import evolve, frozen

from narya.config.editing import is_unwritable
from narya.config.environment import common_environment
from narya.config.servers import mistake_in
from narya.config.table import list_of, subtable, table_of, text
from narya.config.variables import literal
from narya.importing.convert_variables import Translator, needed_variables
from narya.importing.entry_command import program_of, unwrap
from narya.importing.entry_parts import Document, list_at, table_at
from narya.importing.read_servers import Declared
from narya.importing.rules import Rules, is_true, names, only, strictest

_SYNONYMS = {
    "environment": "env",
    "serverUrl": "url",
    "httpUrl": "url",
    "http_headers": "headers",
    "auth": "oauth",
}
ALLOW_KEYS = ("includeTools", "enabled_tools")
DENY_KEYS = ("excludeTools", "disabled_tools", "disabledTools")
# Keys that need no conversion: labels, and a key of Codex's that `read_rules` has read.
_IGNORED = ("type", "name", "description", "source", "gallery", "version", "default_tools_approval_mode")
# Keys that change how the agent reaches or confines a server. An entry with one left over is not imported.
_CONNECTION_KEY = re.compile(
    r"auth(?!or$)|header|token|helper|credential|cert|tls|ssl|proxy|audience|serviceaccount|sandbox"
    r"|env_?file|^(url|tcp|dev|remote|environment_id|experimental_environment)$",
    re.IGNORECASE,
)
_WORKSPACE = re.compile(r"^\$\{workspace(Folder|Root)\}")
_GENERIC_WORDS = {"", "MCP", "SERVER", "NARYA", "MODELCONTEXTPROTOCOL", "PYTHON", "NODE", "NPM", "UV"}
_OTHER_PREFIXES = {"GITHUB": "GH_", "POSTGRES": "PG", "POSTGRESQL": "PG"}
_NO_TRANSPORT = "it has no command or url, as with a server that an extension runs"
_ONLY_RULES = (
    "it only restricts a server that is declared elsewhere, and its rules were not carried over; "
    "write them in that server's entry in config.toml"
)
_OAUTH = {"clientid": "client_id", "clientsecret": "client_secret", "redirecturi": "redirect_uri"}


@frozen
class Converted:
    declared: Declared
    name: str
    entry: Document
    """Its entry for config.toml, without the rules, the scope and the timeouts."""
    rules: Rules
    notes: list[str]
    in_transport: Translator
    """What its command line, url and headers refer to."""
    in_env: Translator
    """What its env and cwd refer to. The two share their placeholders."""


def convert(declared: Declared, shell: Mapping[str, str]) -> Converted:
    """Raises `ValueError` with the reason, which quotes no value, if the server cannot be imported."""
    source, project, notes = declared.source, declared.project, list[str]()
    name = "".join(each if each.isprintable() and each != "/" else "-" for each in declared.name)[:100]
    name = name if name.strip(". ") else "server"
    fields = _flatten(declared.entry)
    if declared.problem:
        raise ValueError(declared.problem)
    if fields.get("sandboxEnabled"):
        raise ValueError("it runs in a sandbox, which Narya does not have")
    if project and not os.path.isdir(project):  # noqa: PTH112
        raise ValueError("its project's folder does not exist")

    in_transport = Translator(source.dialect.variables, name, project)
    in_env = evolve(in_transport, used={})
    rules = declared.rules & _take_rules(fields)
    if "command" in fields:
        entry = _take_command(fields, in_transport)
        entry = unwrap(entry | _take_environment(fields, entry, in_env), notes)
        if "url" in entry:
            # The env of `mcp-remote` went into the headers, so Narya now fills in its variables.
            in_transport.used |= in_env.used
            in_transport.uses_workspace |= in_env.uses_workspace
    elif "url" in fields:
        entry = _take_remote(fields, in_transport)
    else:
        raise ValueError(_ONLY_RULES if project and rules != Rules() else _NO_TRANSPORT)
    _set_cwd(entry, declared, in_transport)
    if not project and (in_transport.uses_workspace or in_env.uses_workspace):
        notes.append('${workspaceFolder} became ".", the folder where the agent works')
    if "command" in entry and source.is_in_use and source.dialect.passes_environment:
        _inherit_own_variables(name, entry, shell, notes)

    known = {*_IGNORED, *source.dialect.call_timeouts, *source.dialect.connect_timeouts}
    left = [key for key, value in fields.items() if value and value != "local" and key not in known]
    if source.is_in_use and (keys := list(filter(_CONNECTION_KEY.search, left))):
        raise ValueError(f"it would not work through Narya, which has nothing like its {', '.join(keys)}")
    if left and not source.is_in_use:
        notes.append(f"not carried over: {', '.join(left)}")
    whole = entry | {"imported": rules.as_entry() | ({"only_in": [literal(project)]} if project else {})}
    if is_unwritable(whole):
        raise ValueError("it holds a control character or broken Unicode")
    if mistake := mistake_in(name, whole):
        raise ValueError(mistake)
    return Converted(declared, name, entry, rules, notes, in_transport, in_env)


def _flatten(entry: Any) -> Document:
    if not isinstance(entry, dict):
        raise ValueError("expected a table with a command or a url")
    fields = dict(entry)
    if isinstance(transport := fields.pop("transport", fields.pop("transportType", None)), dict):
        fields |= transport
    elif transport:
        fields["type"] = transport
    if nested := table_at(fields, "command"):
        fields |= nested
        fields["command"] = fields.pop("path", None)
    # A synonym overrides the usual key, since Gemini CLI prefers `httpUrl` to `url`.
    ordered = sorted(fields.items(), key=lambda item: item[0] in _SYNONYMS)
    return {_SYNONYMS.get(key, key): value for key, value in ordered if value not in (None, "")}


def _take(fields: Document, key: str, read: Callable[[Any], Any]) -> Any:
    """Read a key and remove it, so that `fields` ends with the keys that Narya has nothing for."""
    return _read(key, fields.pop(key), read) if key in fields else None


def _read(key: str, value: Any, read: Callable[[Any], Any]) -> Any:
    try:
        return read(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _take_rules(fields: Document) -> Rules:
    off = _take(fields, "disabled", lambda value: is_true(value, False))
    on = _take(fields, "enabled", lambda value: is_true(value, True))
    rules = [Rules(allow=_take(fields, key, only)) for key in ALLOW_KEYS]
    rules += [Rules(deny=_take(fields, key, names) or frozenset()) for key in DENY_KEYS]
    rules.append(_take(fields, "tools", _tool_rules) or Rules())
    return Rules(enabled=not off and on is not False) & strictest(rules)


def _tool_rules(tools: Any) -> Rules:
    """A list of names is an allowlist. Objects describe tools, and may switch some off."""
    if isinstance(tools, list) and any(isinstance(tool, dict) for tool in tools):
        tools = {text(table_at(tool).get("name", tool)): tool for tool in tools}
    if not isinstance(tools, dict):
        return Rules(allow=None if tools == ["*"] else only(tools))

    def is_on(tool: Any) -> bool:
        switches = table_at(tool)
        by_default = not is_true(switches.get("disabled"), False)
        return tool is not False and is_true(switches.get("enabled"), by_default)

    included = list_at(tools, "include") or list_at(tools, "allow") or None
    excluded = [*list_at(tools, "exclude"), *list_at(tools, "deny")]
    return Rules(only(included), names([*excluded, *(name for name in tools if not is_on(tools[name]))]))


def _take_command(fields: Document, translate: Translator) -> Document:
    command = fields["command"]
    if isinstance(command, str):
        # Cursor takes a whole command line here. A path may have spaces, but not before its first slash.
        is_line = " " in command.partition("/")[0] and not fields.get("args")
        fields["command"] = _read("command", command, shlex.split) if is_line else [command]
    program, *args = _take(fields, "command", list_of(translate)) or [""]
    args += _take(fields, "args", list_of(translate)) or []
    return {"command": program, **({"args": args} if args else {})}


def _take_environment(fields: Document, command: Document, translate: Translator) -> Document:
    program, args = command["command"], command.get("args", [])
    env = _take(fields, "env", _values(translate)) or {}
    inherited = list(_take(fields, "env_vars", list_of(_variable_name)) or ())
    if os.path.basename(program) in ("docker", "podman"):  # noqa: PTH119
        passed = [name for flag, name in pairwise(args) if flag in ("-e", "--env") and name.isidentifier()]
        inherited += [name for name in passed if name not in env]
    cwd = _take(fields, "cwd", lambda value: translate(_WORKSPACE.sub(".", text(value))))
    rest = {"env": env, "inherit_env": inherited, "cwd": cwd}
    return {key: value for key, value in rest.items() if value}


def _take_remote(fields: Document, translate: Translator) -> Document:
    headers = _take(fields, "headers", _values(translate)) or {}
    for header, name in (_take(fields, "env_http_headers", table_of(text, _variable_name)) or {}).items():
        headers[header] = translate.used[name] = f"${{{name}}}"
    if name := _take(fields, "bearer_token_env_var", _variable_name):
        translate.used[name] = f"${{{name}}}"
        headers["Authorization"] = f"Bearer ${{{name}}}"
    transport = "sse" if fields.get("type") == "sse" else None
    rest = {"transport": transport, "headers": headers, "oauth": _take_oauth(fields, translate)}
    return {"url": _take(fields, "url", translate), **{key: value for key, value in rest.items() if value}}


def _take_oauth(fields: Document, translate: Translator) -> Document:
    """A setting that Narya has no key for goes back into `fields`, to be reported."""
    if isinstance(given := fields.pop("oauth", None), str) and given != "oauth":
        fields["auth"] = given
    oauth: Document = {}
    for key, value in {"scopes": fields.pop("scopes", None), **table_at(given)}.items():
        plain = key.replace("_", "").lower()
        if not value or plain == "enabled":
            continue
        if plain in _OAUTH:
            oauth[_OAUTH[plain]] = _read(f"oauth.{key}", value, translate)
        elif plain in ("scope", "scopes"):
            oauth["scopes"] = " ".join(sorted(_read(f"oauth.{key}", value, names))).split()
        elif plain == "callbackport":
            port = literal(_read(f"oauth.{key}", value, text))
            oauth["redirect_uri"] = f"http://localhost:{port}/callback"
        else:
            fields[f"oauth.{key}"] = value
    return oauth


def _set_cwd(entry: Document, declared: Declared, transport: Translator) -> None:
    """Keep only a `cwd` that is a fixed folder. The agent starts `narya mcp` in any other by itself."""
    cwd, project = entry.pop("cwd", "."), declared.project
    if declared.source.is_in_use and needed_variables(cwd):
        return
    if cwd.startswith(("/", "~", "${")):
        entry["cwd"] = cwd
    elif project and os.path.normpath(cwd) != ".":
        entry["cwd"] = os.path.normpath(f"{literal(project)}/{cwd}")
        transport.uses_workspace = True


def _inherit_own_variables(name: str, entry: Document, shell: Mapping[str, str], notes: list[str]) -> None:
    """The agent gave the server its whole environment. Keep the variables that are named after it."""
    package = program_of(entry)
    package = package if re.fullmatch(r"[\w@/.-]*mcp[\w@/.-]*|@[\w/.-]+", package) else ""
    words = set(re.split(r"[\W_]+", f"{name} {package}".upper())) - _GENERIC_WORDS
    prefixes = tuple(_OTHER_PREFIXES[word] for word in words if word in _OTHER_PREFIXES)
    given = {*entry.get("env", ()), *entry.get("inherit_env", ()), *common_environment(shell)}
    others = filter(str.isidentifier, shell.keys() - given)
    if own := sorted(each for each in others if each.partition("_")[0] in words or each.startswith(prefixes)):
        entry["inherit_env"] = [*entry.get("inherit_env", ()), *own]
        notes.append(f"inherits {', '.join(own)}, as it did from the agent")


def _values(translate: Translator) -> Callable[[Any], Any]:
    read = table_of(text, translate)
    return lambda table: read({key: value for key, value in subtable(table).items() if value is not None})


def _variable_name(value: Any) -> str:
    name = text(table_at(value).get("name", value))
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("expected the name of a variable")
    return name
