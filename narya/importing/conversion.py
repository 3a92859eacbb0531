"""From one server as an agent declares it to an entry for config.toml."""

import os
import shlex
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from attrs import frozen

from narya.config.defaults import choose_scope
from narya.config.editing import is_unwritable
from narya.config.servers import mistake_in
from narya.config.table import list_of, seconds, subtable, table_of, text
from narya.importing.documents import Document, table_at
from narya.importing.references import Translator, literal
from narya.importing.rules import Rules, is_true, names, only
from narya.importing.sources import Declared
from narya.importing.wrappers import is_narya, unwrap

_SYNONYMS = {
    "environment": "env",
    "serverUrl": "url",
    "httpUrl": "url",
    "http_headers": "headers",
    "auth": "oauth",
}
_ALLOW = ("includeTools", "enabled_tools")
_DENY = ("excludeTools", "disabled_tools", "disabledTools")
# Labels, and what a dialect's own reader of rules has dealt with.
_PASSED_OVER = ("type", "name", "description", "source", "gallery", "version", "default_tools_approval_mode")
_OAUTH = {"clientid": "client_id", "clientsecret": "client_secret", "redirecturi": "redirect_uri"}


class OwnEntryError(ValueError):
    """The entry is the one that runs Narya."""


@frozen
class Converted:
    declared: Declared
    name: str
    entry: Document
    """All but the rules."""
    rules: Rules
    scope_reason: str
    notes: list[str]
    stand_ins: Mapping[str, str]


def convert(declared: Declared) -> Converted:
    """Raises `ValueError` with the reason, which quotes no value, if the server cannot be imported."""
    project, notes = declared.project, list[str]()
    name = "".join(each if each.isprintable() and each != "/" else "-" for each in declared.name)[:100]
    name = name if name.strip(". ") else "server"
    fields = _flatten(declared.entry)
    if is_narya(fields):
        raise OwnEntryError("it is Narya itself")
    if declared.problem:
        raise ValueError(declared.problem)
    if fields.get("sandboxEnabled"):
        raise ValueError("it runs in a sandbox, which Narya does not have")
    if project and not os.path.isdir(project):  # noqa: PTH112
        raise ValueError("its project's folder does not exist")

    translate = Translator(declared.source.dialect.variables, name, project)
    rules = declared.rules & _take_rules(fields)
    if "url" in fields and "command" not in fields:
        entry = _take_remote(fields, translate)
    elif "command" in fields:
        entry = unwrap(_take_command(fields, translate), notes)
        rules &= Rules(deny=names(entry.pop("deny", None)))
    elif project and rules != Rules():
        raise ValueError(
            "it only restricts a server that is declared elsewhere, and its rules were not carried over; "
            "write them in that server's entry in config.toml"
        )
    else:
        raise ValueError("it has no command or url, as with a server that an extension runs")
    _place(entry, declared, notes)
    entry["scope"], why = choose_scope(entry)
    if translate.follows_the_agent:
        notes.append('${workspaceFolder} became ".", the folder where the agent works')
        if entry["scope"] == "host" and "command" in entry:
            entry["scope"], why = "directory", "it may depend on where the agent works"
    entry |= _take_timeouts(fields, declared.source.dialect.timeouts)

    if declared.source.dialect.root == "mcp_servers":
        fields.pop("tools", None)
    if "tools" in fields and fields["tools"] != ["*"]:
        rules &= Rules(allow=_take(fields, "tools", names))
    if fields.pop("envFile", None):
        notes.append("not carried over: envFile; give the variables in that file under env")
    if left := [key for key, value in fields.items() if value and key not in (*_PASSED_OVER, "tools")]:
        notes.append(f"not carried over: {', '.join(left)}")
    whole = entry | rules.as_entry()
    if is_unwritable(whole):
        raise ValueError("it holds a control character or broken Unicode")
    if mistake := mistake_in(name, whole):
        raise ValueError(mistake)
    return Converted(declared, name, entry, rules, why, notes, translate.stand_ins)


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
    # Synonyms last, since Gemini CLI prefers `httpUrl` to `url`.
    ordered = sorted(fields.items(), key=lambda item: item[0] in _SYNONYMS)
    return {_SYNONYMS.get(key, key): value for key, value in ordered if value not in (None, "")}


def _take(fields: Document, key: str, read: Callable[[Any], Any]) -> Any:
    return _read(key, fields.pop(key), read) if key in fields else None


def _read(key: str, value: Any, read: Callable[[Any], Any]) -> Any:
    try:
        return read(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _take_rules(fields: Document) -> Rules:
    off = _take(fields, "disabled", lambda value: is_true(value, False))
    on = _take(fields, "enabled", lambda value: is_true(value, True))
    rules = Rules(enabled=not off and on is not False)
    for key in _ALLOW:
        rules &= Rules(allow=_take(fields, key, only))
    for key in _DENY:
        rules &= Rules(deny=_take(fields, key, names) or frozenset())
    return rules


def _take_command(fields: Document, translate: Translator) -> Document:
    command = fields["command"]
    if isinstance(command, str):
        # Cursor takes a whole command line here. A path may have spaces, but not before its first slash.
        is_line = " " in command.partition("/")[0] and not fields.get("args")
        fields["command"] = _read("command", command, shlex.split) if is_line else [command]
    program, *args = _take(fields, "command", list_of(translate)) or [""]
    args += _take(fields, "args", list_of(translate)) or []
    env = _take(fields, "env", _values(translate)) or {}
    inherited = list(_take(fields, "env_vars", list_of(_variable_name)) or ())
    if os.path.basename(program) in ("docker", "podman"):  # noqa: PTH119
        passed = [name for flag, name in pairwise(args) if flag in ("-e", "--env") and name.isidentifier()]
        inherited += [name for name in passed if name not in env]
    rest = {"args": args, "env": env, "inherit_env": inherited, "cwd": _take(fields, "cwd", translate)}
    return {"command": program, **{key: value for key, value in rest.items() if value}}


def _take_remote(fields: Document, translate: Translator) -> Document:
    headers = _take(fields, "headers", _values(translate)) or {}
    for header, name in (_take(fields, "env_http_headers", table_of(text, _variable_name)) or {}).items():
        headers[header] = f"${{{name}}}"
    if name := _take(fields, "bearer_token_env_var", _variable_name):
        headers["Authorization"] = f"Bearer ${{{name}}}"
    transport = "sse" if fields.get("type") == "sse" else None
    rest = {"transport": transport, "headers": headers, "oauth": _take_oauth(fields, translate)}
    return {"url": _take(fields, "url", translate), **{key: value for key, value in rest.items() if value}}


def _take_oauth(fields: Document, translate: Translator) -> Document:
    given = table_at(fields.pop("oauth", None))
    oauth: Document = {}
    for key, value in {"scopes": fields.pop("scopes", None), **given}.items():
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


def _take_timeouts(fields: Document, timeouts: Mapping[str, tuple[str, int]]) -> Document:
    taken = {}
    for key, (ours, per_second) in timeouts.items():
        try:
            time = seconds(float(text(fields.get(key))) / per_second)
        except ValueError:
            continue
        del fields[key]
        taken[ours] = int(time) if time.is_integer() else time
    return taken


def _place(entry: Document, declared: Declared, notes: list[str]) -> None:
    cwd = entry.pop("cwd", ".")
    is_relative = not cwd.startswith(("/", "~", "${"))
    if declared.project:
        project = literal(declared.project)
        if "command" in entry:
            entry["cwd"] = os.path.normpath(f"{project}/{cwd}") if is_relative else cwd
        entry["only_in"] = [project]
    elif os.path.normpath(cwd) != ".":
        entry["cwd"] = cwd
        if is_relative:
            notes.append("its cwd is relative, and now starts from your home folder")


def _values(translate: Translator) -> Callable[[Any], Any]:
    read = table_of(text, translate)
    return lambda table: read({key: value for key, value in subtable(table).items() if value is not None})


def _variable_name(value: Any) -> str:
    name = text(table_at(value).get("name", value))
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("expected the name of a variable")
    return name
