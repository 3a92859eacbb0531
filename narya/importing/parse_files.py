"""From a file or a pasted snippet to the table that it holds."""

import re
from pathlib import Path
from typing import Any

import pyjson5

from narya._util import limits
from narya.config.loading import parse_toml, read_text, unreadable
from narya.config.text_spans import JSON_TOKEN
from narya.errors import NaryaError
from narya.importing.entry_parts import Document
from narya.wire.codec import MalformedError, check_nesting, decode

STANDARD_INPUT = Path("standard input")

_FENCED = re.compile(r"^[ \t]*(?:```|~~~).*\n((?s:.*?))(?:^[ \t]*(?:```|~~~)|\Z)", re.MULTILINE)
_TOML_TABLE = re.compile(r"^[ \t]*\[mcp_servers\b", re.MULTILINE)
_FRAGMENT = re.compile(r"""(?:\s|//[^\n]*+|/\*.*?\*/)*+["']""", re.DOTALL)
_DECLARATION = re.compile(r"""(command|url)["']?\s*[:=]""", re.IGNORECASE)
_ESCAPE = re.compile(r"""\\(?:["'\\/bfnrt]|u[0-9a-fA-F]{4})|(?P<unknown>\\)""")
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
    return parse_document(read_text(path, limits.MESSAGE_BYTES), path)


def parse_document(text: str, path: Path) -> Document:
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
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
        value = pyjson5.decode(text, maxdepth=limits.NESTING)
    except pyjson5.Json5Exception as error:
        message = str(error.message)
    else:
        _check_escapes(text, path)
        return value
    if message.startswith("No JSON data"):
        return {}
    near = re.search(r"near (\d+)", message)
    cause = next((cause for start, cause in _CAUSES.items() if message.startswith(start)), "it is not JSON")
    raise _mistake(text, max(int(near[1]) - 1, 0) if near else len(text), path, cause)


def _check_escapes(text: str, path: Path) -> None:
    """JSON5 drops the backslash of an escape that it does not know, which changes a pattern or a path."""
    for token in JSON_TOKEN.finditer(text):
        for escape in () if token["comment"] else _ESCAPE.finditer(text, token.start(), token.end()):
            if escape["unknown"]:
                cause = "JSON has no such escape; write a backslash as \\\\"
                raise _mistake(text, escape.start(), path, cause)


def _mistake(text: str, place: int, path: Path, cause: str) -> NaryaError:
    line, column = text.count("\n", 0, place) + 1, place - text.rfind("\n", 0, place)
    return unreadable(path, f"line {line}, column {column}: {cause}")
