"""One `[servers.NAME]` entry."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import fields_dict

from narya.config.remote import remote_readers, with_sign_in
from narya.config.table import Reader, choice, flag, list_of, read_table, seconds, table_of, text
from narya.config.types import REMOTE_PING_INTERVAL, Command, Remote, ServerConfig, Timing, Unusable
from narya.config.variables import Variables
from narya.masking import Secrets

TIMING_READERS: dict[str, Reader] = dict.fromkeys(fields_dict(Timing), seconds)

_NAME_LENGTH = 128
_MOST_MISTAKES = 20


def read_server(name: str, entry: Any, host: Mapping[str, float], variables: Variables) -> ServerConfig:
    """`host` is what `[host]` sets. An entry with any mistake gets an `Unusable` target."""
    try:
        check_name(name)
        if not isinstance(entry, Mapping):
            raise ValueError("expected a table with a command or a url")
        values, mistakes = read_table(entry, _readers(variables))
        if mistakes:
            raise ValueError("; ".join(mistakes[:_MOST_MISTAKES]))
        target = _target(values)
    except ValueError as error:
        return ServerConfig(name=name, target=Unusable(str(error)))
    defaults = {"ping_interval": REMOTE_PING_INTERVAL} if isinstance(target, Remote) else {}
    timing = Timing(**{**defaults, **host, **_part(values, Timing)})
    return ServerConfig(name=name, target=target, timing=timing, **_part(values, ServerConfig))


def mistake_in(name: str, entry: Mapping[str, Any]) -> str | None:
    """What is wrong with an entry, as far as that is known without the values of its variables."""
    if "${" in str(entry.get("url")):
        entry = {**entry, "url": "https://localhost/"}
    target = read_server(name, entry, {}, _AnyVariables({}, {}, Secrets())).target
    return target.reason if isinstance(target, Unusable) else None


class _AnyVariables(Variables):
    def value_of(self, name: str) -> str:
        return "/"


def check_name(name: str) -> None:
    if not (name.strip(". ") and len(name) <= _NAME_LENGTH and name.isprintable() and "/" not in name):
        raise ValueError(f'a server\'s name is 1 to {_NAME_LENGTH} printable characters, with no "/"')


def _readers(variables: Variables) -> dict[str, Reader]:
    def expanded(value: Any) -> str:
        return text(variables.expand(text(value)))

    return {
        "command": expanded,
        "args": list_of(expanded),
        "env": table_of(_variable_name, expanded),
        "inherit_env": list_of(text),
        "cwd": expanded,
        **remote_readers(expanded),
        "scope": choice("host", "directory", "client"),
        **dict.fromkeys(("only_in", "not_in"), list_of(lambda value: _folder(expanded(value)))),
        **dict.fromkeys(("pin", "allow", "deny", "ask"), list_of(text)),
        "enabled": flag,
        **TIMING_READERS,
    }


def _part(values: Mapping[str, Any], cls: type) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in fields_dict(cls)}


def _target(values: Mapping[str, Any]) -> Command | Remote:
    local, remote = _part(values, Command), _part(values, Remote)
    if bool(local.get("command")) == ("url" in remote):
        raise ValueError("give either a command or a url")
    if local and remote:
        stray, kind = (local, "url") if "url" in remote else (remote, "command")
        raise ValueError(f"{', '.join(stray)} does not apply to a server with a {kind}")
    return Command(**local) if local else with_sign_in(Remote(**remote))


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
