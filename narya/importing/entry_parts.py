"""Reading an agent's entry in any of its shapes. `narya mcp` loads this, so it imports nothing heavy."""

from typing import Any

Document = dict[str, Any]

ADDRESS_KEYS = ("url", "serverUrl", "httpUrl")


def table_at(value: Any, *keys: str) -> Document:
    """The table that the keys lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def list_at(value: Any, key: str) -> list[Any]:
    items = table_at(value).get(key)
    return items if isinstance(items, list) else []


def transport_of(entry: Any) -> Document:
    """The table with the command or the url, which Cline and Zed may nest inside the entry."""
    return table_at(entry, "transport") or table_at(entry, "command") or table_at(entry)


def command_line(entry: Any) -> list[str]:
    transport = transport_of(entry)
    parts = [transport.get("command", transport.get("path")), transport.get("args")]
    words = [word for part in parts for word in (part if isinstance(part, list) else [part])]
    return [word for word in words if isinstance(word, str)]


def env_of(entry: Any) -> Document:
    tables = [table_at(each, key) for each in (entry, transport_of(entry)) for key in ("env", "environment")]
    return {name: value for table in tables for name, value in table.items() if value is not None}


def variable_names(entry: Any) -> list[str]:
    """The variables that an entry of Codex's takes from Codex's own environment."""
    return [str(table_at(item).get("name", item)) for item in list_at(entry, "env_vars")]


def runs_through_narya(entry: Any, server: str) -> bool:
    """Whether its command is `narya mcp SERVER`, with any path and any home."""
    words = command_line(entry)
    before = words[: words.index("mcp")] if "mcp" in words else []
    return any("narya" in word for word in before) and "--only" not in words and words[-1] == server
