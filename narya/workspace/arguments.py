"""A built-in tool's arguments, taken as models really give them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from narya._util import limits
from narya._util.text import one_line
from narya.permissions.named_paths import LONGEST_PATH
from narya.tools.source import Tool
from narya.wire.codec import MalformedError, Raw, decode
from narya.workspace.results import ToolError

_LONGEST_ARGUMENTS = 64 * 1024
# These hold a file's content. An empty one is meant, where any other empty argument is taken for absent.
_CONTENTS = frozenset(("content", "old_string", "new_string"))
_UNUSABLE = re.compile("[\0\ud800-\udfff]")


def parse_arguments(tool: Tool, arguments: Raw) -> dict[str, Any]:
    """Those that have a value, each of its schema's type. Raises `ToolError`."""
    schema = tool.definition["inputSchema"]
    known: Mapping[str, Any] = schema["properties"]
    usage = f"{tool.name} takes: {', '.join(known)}."
    longest = _LONGEST_ARGUMENTS if tool.is_read_only else limits.ASKED_ARGUMENT_BYTES
    if len(arguments) > longest:
        raise ToolError(f"The arguments are over the limit of {longest >> 10:,} KiB.")
    try:
        given = decode(arguments) if arguments else None
    except MalformedError:
        raise ToolError(f"The arguments are not JSON. {usage}") from None
    if not isinstance(given, dict | None):
        raise ToolError(f"The arguments must be a JSON object. {usage}")
    parsed: dict[str, Any] = {}
    for name, value in (given or {}).items():
        if value is None or (value == "" and name not in _CONTENTS):
            continue
        if name not in known:
            raise ToolError(f'There is no argument "{one_line(name, 50)}". {usage}')
        parsed[name] = _READERS[known[name]["type"]](name, value)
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
    if _UNUSABLE.search(text):
        raise ToolError(f'"{name}" cannot have a NUL or a lone surrogate in it.')
    return text


def _boolean(name: str, value: object) -> bool:
    if (word := str(value).lower()) not in ("true", "false"):
        raise ToolError(f'"{name}" must be true or false.')
    return word == "true"


_READERS: dict[str, Callable[[str, object], object]] = {
    "integer": _integer,
    "string": _string,
    "boolean": _boolean,
}
