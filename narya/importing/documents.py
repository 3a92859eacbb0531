"""From a file or a pasted snippet to the table that it holds."""

import re
from pathlib import Path
from typing import Any

import pyjson5

from narya import limits
from narya.config.loading import parse_toml, read_text, unreadable
from narya.wire.codec import MalformedError, check_nesting, decode

Document = dict[str, Any]

STANDARD_INPUT = Path("standard input")

_FENCED = re.compile(r"^[ \t]*(?:```|~~~).*\n((?s:.*?))(?:^[ \t]*(?:```|~~~)|\Z)", re.MULTILINE)
_TOML_TABLE = re.compile(r"^[ \t]*\[mcp_servers\b", re.MULTILINE)
_FRAGMENT = re.compile(r"""(?:\s|//[^\n]*+|/\*.*?\*/)*+["']""", re.DOTALL)
_DECLARATION = re.compile(r"""(command|url)["']?\s*[:=]""", re.IGNORECASE)
_CAUSES = {
    "Expected b'comma'": "a comma or a closing bracket is missing",
    "Expected b'colon'": "a colon is missing",
    "Unclosed": "what starts here is never closed",
    "Stray": "there is a comma too many",
    "Extra data": "there is more text after the end",
    "Maximum nesting": limits.FILE_NESTED_TOO_DEEPLY,
}


def read_document(path: Path) -> Document:
    """An agent's own file, which is empty if it does not exist."""
    text = read_text(path, limits.MESSAGE_BYTES)
    return parse_toml(text, path) if path.suffix == ".toml" else _json(text, path)


def read_snippet(text: str, path: Path) -> Document:
    """A config or some `"name": {...}` pairs, bare or in the first code fence that declares a server."""
    for fence in _FENCED.finditer(text):
        if _DECLARATION.search(fence[1]):
            # The blank lines keep the line numbers in errors true.
            text = "\n" * text.count("\n", 0, fence.start(1)) + fence[1]
            break
    if path.suffix != ".toml" and not _TOML_TABLE.search(text):
        return _json(f"{{{text}\n}}" if _FRAGMENT.match(text) else text.rstrip().removesuffix(","), path)
    return parse_toml(text, path)


def table_at(value: Any, *keys: str) -> Document:
    """The table that the keys lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _json(text: str, path: Path) -> Document:
    try:
        # Strict JSON first: agents save lone surrogates in their histories, which pyjson5 refuses.
        value = decode(encoded := text.encode())
        check_nesting(encoded)
    except MalformedError:
        value = _commented_json(text, path)
    if not isinstance(value, dict):
        raise unreadable(path, "expected a JSON object, in { }")
    return value


def _commented_json(text: str, path: Path) -> Any:
    try:
        return pyjson5.decode(text, maxdepth=limits.NESTING)
    except pyjson5.Json5Exception as error:
        message = str(error.message)
    if message.startswith("No JSON data"):
        return {}
    near = re.search(r"near (\d+)", message)
    before = text[: max(int(near[1]) - 1, 0)] if near else text
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    cause = next((cause for start, cause in _CAUSES.items() if message.startswith(start)), "it is not JSON")
    raise unreadable(path, f"line {line}, column {column}: {cause}")
