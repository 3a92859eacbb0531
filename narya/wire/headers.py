"""The HTTP headers in which a modern request repeats parts of its body, so that proxies can route it."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from narya.wire import protocol
from narya.wire.codec import Fields, decode, decode_fields, is_object, is_scalar

SESSION = "mcp-session-id"
REVISION = "mcp-protocol-version"
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

Path: TypeAlias = tuple[str, ...]
Mirrored: TypeAlias = Mapping[str, Path]
"""For each header of one tool, the keys that lead to its argument."""

_ANNOTATION = "x-mcp-header"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NEEDS_NO_ENCODING = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
# JSON Schema's keywords that hold values, in which nothing is an annotation.
_DATA = ("const", "default", "enum", "examples")


def mirrored_arguments(input_schema: Any) -> Mirrored:
    """What a tool wants in `Mcp-Param-*` headers. Raises `ValueError` if it breaks the rules for asking."""
    mirrored: dict[str, Path] = {}
    for path, schema in _annotated(input_schema, ()):
        name = schema[_ANNOTATION]
        if not path:
            raise ValueError(f"{_ANNOTATION} is allowed only on a property that `properties` alone leads to")
        where = f"the {_ANNOTATION} of {'.'.join(path)}"
        if not (isinstance(name, str) and HEADER_NAME.fullmatch(name)):
            raise ValueError(f"{where} is not the name of a header")
        if schema.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"{where} is allowed only on a string, an integer or a boolean")
        if (header := f"mcp-param-{name.lower()}") in mirrored:
            raise ValueError(f"{where} is used twice")
        mirrored[header] = path
    return mirrored


def routing_headers(method: str, params: Fields, tools: Mapping[str, Mirrored]) -> dict[str, str]:
    """Empty for a request of an older revision."""
    meta = decode_fields(params["_meta"]) if "_meta" in params else {}
    if protocol.META_REVISION not in meta:
        return {}
    headers = {REVISION: decode(meta[protocol.META_REVISION]), "mcp-method": method}
    if (key := _NAMED_BY.get(method, "")) in params:
        name = str(decode(params[key]))
        headers["mcp-name"] = _encoded(name)
        if method == "tools/call":
            for header, path in tools.get(name, {}).items():
                if (value := _scalar_at(params, ("arguments", *path))) is not None:
                    headers[header] = _encoded(str(value).lower() if isinstance(value, bool) else str(value))
    return headers


def first_mismatch(
    given: Mapping[str, str], method: str, params: Fields, tools: Mapping[str, Mirrored]
) -> str | None:
    """The first routing header that is missing, or that says something else than the body does."""
    expected = routing_headers(method, params, tools)
    for header in (*expected, *(each for mirrored in tools.values() for each in mirrored)):
        if _meaning(given.get(header)) != _meaning(expected.get(header)):
            return header
    return None


def _meaning(value: object) -> object:
    """A sender may encode any value, and may write a whole number as `1.0`."""
    if not isinstance(value, str):
        return value
    if encoded := _ENCODED.fullmatch(value):
        with suppress(ValueError):
            value = b64decode(encoded[1], validate=True).decode()
    return _WHOLE_NUMBER.sub(r"\1", value)


def _annotated(schema: Any, path: Path | None) -> Iterator[tuple[Path | None, dict[str, Any]]]:
    """The path is None below any keyword but `properties`."""
    if _ANNOTATION in protocol.as_object(schema):
        yield path, schema
    for keyword, value in protocol.as_object(schema).items():
        if keyword == "properties":
            for name, inner in protocol.as_object(value).items():
                yield from _annotated(inner, None if path is None else (*path, name))
        elif keyword not in _DATA:
            for inner in value if isinstance(value, list) else [value]:
                yield from _annotated(inner, None)


def _scalar_at(fields: Fields, path: Path) -> Any:
    """Decodes no other argument, since those may be large."""
    if (value := fields.get(path[0])) is None:
        return None
    if path[1:]:
        return _scalar_at(decode_fields(value), path[1:]) if is_object(value) else None
    return decode(value) if is_scalar(value) else None


def _encoded(value: str) -> str:
    if _NEEDS_NO_ENCODING.fullmatch(value):
        return value
    return f"=?base64?{b64encode(value.encode(errors='replace')).decode()}?="
