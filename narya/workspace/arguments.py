"""A built-in tool's arguments, taken as models really give them."""

from collections.abc import Mapping
from typing import Any

from narya._util.text import one_line
from narya.permissions.named_paths import LONGEST_PATH
from narya.tools.source import Tool
from narya.wire.codec import MalformedError, Raw, decode
from narya.workspace.results import ToolError

_LONGEST_ARGUMENTS = 64 * 1024


def parse_arguments(tool: Tool, arguments: Raw) -> dict[str, Any]:
    """Those that have a value, each of its schema's type. Raises `ToolError`."""
    schema = tool.definition["inputSchema"]
    known: Mapping[str, Any] = schema["properties"]
    usage = f"{tool.name} takes: {', '.join(known)}."
    if len(arguments) > _LONGEST_ARGUMENTS:
        raise ToolError(f"The arguments are over the limit of {_LONGEST_ARGUMENTS >> 10} KiB.")
    try:
        given = decode(arguments) if arguments else None
    except MalformedError:
        raise ToolError(f"The arguments are not JSON. {usage}") from None
    if not isinstance(given, dict | None):
        raise ToolError(f"The arguments must be a JSON object. {usage}")
    parsed: dict[str, Any] = {}
    for name, value in (given or {}).items():
        if value is None or value == "":
            continue
        if name not in known:
            raise ToolError(f'There is no argument "{one_line(name, 50)}". {usage}')
        parsed[name] = (_integer if known[name]["type"] == "integer" else _string)(name, value)
    for name in schema.get("required", ()):
        if name not in parsed:
            raise ToolError(f'"{name}" is required. {usage}')
    if len(parsed.get("path", "")) > LONGEST_PATH:
        raise ToolError(f'"path" is over the limit of {LONGEST_PATH:,} characters.')
    return parsed


def _integer(name: str, value: object) -> int:
    try:
        number = float(str(value))
    except ValueError:
        number = -1.0
    if number < 0 or not number.is_integer():
        raise ToolError(f'"{name}" must be a whole number, from 1.')
    return min(int(number), 2**53)


def _string(name: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ToolError(f'"{name}" must be one string.')
    text = str(value)
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text):
        raise ToolError(f'"{name}" cannot have a NUL or a lone surrogate in it.')
    return text
