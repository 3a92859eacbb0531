"""One `[servers.NAME]` entry."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import field, fields_dict, frozen

from narya._util.masking import Secrets
from narya.config.remote import remote_readers, with_sign_in
from narya.config.table import Reader, choice, flag, list_of, read_whole, seconds, table_of, text
from narya.config.types import (
    NO_RULES,
    REMOTE_PING_INTERVAL,
    HttpTarget,
    Rules,
    ServerConfig,
    StdioTarget,
    Target,
    Timing,
    Unusable,
)
from narya.config.variables import Variables, literal

TIMING_READERS: dict[str, Reader] = dict.fromkeys(fields_dict(Timing), seconds)

_TARGET_KEYS = {*fields_dict(StdioTarget), *fields_dict(HttpTarget)}
_NAME_LENGTH = 128


def read_server(name: str, entry: Any, host: Mapping[str, float], variables: Variables) -> ServerConfig:
    """`host` is what `[host]` sets. An entry with any mistake gets an `Unusable` target."""
    try:
        if not (name.strip(". ") and len(name) <= _NAME_LENGTH and name.isprintable() and "/" not in name):
            raise ValueError(f'a server\'s name is 1 to {_NAME_LENGTH} printable characters, with no "/"')
        if not isinstance(entry, Mapping):
            raise ValueError("expected a table with a command or a url")
        written = {key: value for key, value in entry.items() if key in _TARGET_KEYS}
        values = _read({key: entry[key] for key in entry if key not in written}, variables)
    except ValueError as error:
        return ServerConfig(name=name, target=Unusable(str(error)))
    template = _Template(written, variables.saved_for(repr(written)), variables)
    defaults = {"ping_interval": REMOTE_PING_INTERVAL} if "url" in written else {}
    return ServerConfig(
        name=name,
        target=template.fill_in({}, {}),
        template=template,
        timing=Timing(**{**defaults, **host, **_part(values, Timing)}),
        rules=Rules(**rules) if (rules := _part(values, Rules)) else NO_RULES,
        **_part(values, ServerConfig),
    )


@frozen
class _Template:
    written: Mapping[str, Any]
    # The values in .env that `written` refers to. A change to one makes two templates unequal.
    saved: Mapping[str, str]
    variables: Variables = field(eq=False)

    def fill_in(self, environment: Mapping[str, str], entry_environment: Mapping[str, str | None]) -> Target:
        written, env = self.written, self.written.get("env", {})
        if entry_environment and "command" in written and isinstance(env, Mapping):
            given = {name: value and literal(value) for name, value in entry_environment.items()}
            env = {name: value for name, value in {**env, **given}.items() if value is not None}
            written = {**written, "env": env}
        try:
            return _target(_read(written, self.variables.with_caller(environment)))
        except ValueError as error:
            return Unusable(str(error))


def mistake_in(name: str, entry: Mapping[str, Any]) -> str | None:
    """What is wrong with an entry, as far as that is known without the values of its variables."""
    if "${" in str(entry.get("url")):
        entry = {**entry, "url": "https://localhost/"}
    target = read_server(name, entry, {}, _AnyVariables({}, {}, Secrets())).target
    return target.reason if isinstance(target, Unusable) else None


class _AnyVariables(Variables):
    def value_of(self, name: str) -> str:
        return "/"


def _read(table: Mapping[str, Any], variables: Variables) -> dict[str, Any]:
    def expanded(value: Any) -> str:
        return text(variables.expand(text(value)))

    rules = {
        **dict.fromkeys(("only_in", "not_in"), list_of(lambda value: _folder(expanded(value)))),
        **dict.fromkeys(("allow", "deny", "ask"), list_of(text)),
    }
    readers = {
        "command": expanded,
        "args": list_of(expanded),
        "env": table_of(_variable_name, expanded),
        "inherit_env": list_of(text),
        "cwd": expanded,
        **remote_readers(expanded),
        "scope": choice("host", "directory", "client"),
        "pin": list_of(text),
        **rules,
        "imported": lambda value: Rules(**read_whole(value, rules)),
        "enabled": flag,
        **TIMING_READERS,
    }
    return read_whole(table, readers)


def _part(values: Mapping[str, Any], cls: type) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in fields_dict(cls)}


def _target(values: Mapping[str, Any]) -> StdioTarget | HttpTarget:
    local, remote = _part(values, StdioTarget), _part(values, HttpTarget)
    if bool(local.get("command")) == ("url" in remote):
        raise ValueError("give either a command or a url")
    if local and remote:
        stray, kind = (local, "url") if "url" in remote else (remote, "command")
        raise ValueError(f"{', '.join(stray)} does not apply to a server with a {kind}")
    return StdioTarget(**local) if local else with_sign_in(HttpTarget(**remote))


def _folder(path: str) -> Path:
    if not (path.startswith(("/", "~/")) or path == "~"):
        raise ValueError(f'expected a path that starts with / or ~/, and not "{path}"')
    # An agent's directory comes with its links resolved.
    return Path(os.path.realpath(Path(path).expanduser()))


def _variable_name(name: Any) -> str:
    if not name or "=" in text(name):
        # Not quoted, since what follows the "=" may be a secret.
        raise ValueError('an environment variable needs a name with no "="; give its value separately')
    return text(name)
