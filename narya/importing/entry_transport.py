"""An agent's entry with `narya mcp` as its transport, and back."""

import sys
import sysconfig
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from narya.home import Home
from narya.importing.dialects import Dialect
from narya.importing.entry_parts import (
    ADDRESS_KEYS,
    Document,
    env_of,
    list_at,
    table_at,
    transport_of,
    variable_names,
)

# Keys that only a url's entry may have. Codex refuses its whole config if a command's entry has one.
URL_KEYS = (
    *ADDRESS_KEYS,
    *("headers", "http_headers", "env_http_headers", "bearer_token_env_var", "oauth", "auth", "scopes"),
)
TYPE_KEYS = ("type", "transport", "transportType")


def bridge_command(home: Home, entry: Any = None) -> list[str]:
    script = Path(sys.argv[0]).absolute()
    script = script if script.name == "narya" else Path(sysconfig.get_path("scripts"), "narya")
    # Only the default home can go unnamed: an agent's NARYA_HOME and XDG_CONFIG_HOME may differ from ours.
    is_found = home.path == Home().path == Path.home() / ".config" / "narya"
    is_found &= not env_of(entry).keys() & {"NARYA_HOME", "XDG_CONFIG_HOME"}
    return [str(script), "mcp", *([] if is_found else ["--home", str(home.path)])]


def with_command(
    entry: Document, dialect: Dialect, words: Sequence[str], references: Mapping[str, str]
) -> Document:
    """A copy of an entry that runs `words`. `references` are the variables in its old transport."""
    entry = deepcopy(entry)
    transport = transport_of(entry) or entry
    if not (transport.get("command") or transport.get("path")):
        for table in (entry, transport):
            for key in URL_KEYS:
                table.pop(key, None)
            for key in TYPE_KEYS:
                if isinstance(table.get(key), str):
                    table[key] = dialect.entry_type or "stdio"
    if dialect.command_is_list or isinstance(transport.get("command"), list):
        transport.pop("args", None)
        transport["command"] = list(words)
    else:
        transport |= {"path" if "path" in transport else "command": words[0], "args": list(words[1:])}

    # Narya now fills in the `references`, so an agent that filters a command's environment must pass them.
    given = {*env_of(entry), *variable_names(entry)}
    passed = {name: written for name, written in references.items() if name not in given}
    if passed and dialect.forwards_by == "env_vars":
        entry["env_vars"] = [*list_at(entry, "env_vars"), *passed]
    elif passed and dialect.forwards_by == "env":
        transport["env"] = table_at(transport, "env") | passed
    return entry


def restored(current: Document, before: Document, after: Document) -> Document:
    """`current`, with each key that differs between `before` and `after` as it was before."""
    entry = dict(current)
    for key in before | after:
        was, became = before.get(key), after.get(key)
        if key in before and key in after and was == became:
            continue
        value = was
        if isinstance(became, dict):
            value = restored(table_at(current, key), table_at(was), became) or was
        elif key == "env_vars":
            added = [name for name in list_at(after, key) if name not in list_at(before, key)]
            value = [name for name in list_at(current, key) if name not in added] or was
        if value is None and key not in before:
            entry.pop(key, None)
        else:
            entry[key] = value
    return entry
