"""Tools in a form that every provider takes. One odd tool would otherwise fail every request."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from attrs import frozen

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_COMBINATIONS, "$ref", "$schema", "enum", "const", "not")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_LITERALS = ("default", "const", "enum", "examples")
_MOST_BRANCHES = 256


@frozen
class Tool:
    name: str
    description: str
    schema: dict[str, Any]


def portable_name(name: str) -> str:
    """It depends on nothing else, so a call in the history keeps its name when the tools change."""
    if _PORTABLE.fullmatch(name):
        return name
    digest = sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"_{re.sub(r'[^A-Za-z0-9_-]', '_', name[:54])}_{digest}"


def portable_tools(definitions: Sequence[Mapping[str, Any]]) -> list[Tool]:
    """From MCP definitions. The same tools in any order give the same bytes, so that caches hold."""
    by_name = {portable_name(each["name"]): each for each in definitions}
    return [
        Tool(name, str(each.get("description") or ""), _in_order(_as_object(each.get("inputSchema"))))
        for name, each in sorted(by_name.items())
    ]


def _as_object(schema: Any) -> dict[str, Any]:
    """The root must be a plain object. It gets every branch's properties; the tool checks the rest."""
    root = dict(schema) if isinstance(schema, Mapping) else {}
    properties: dict[str, list[Any]] = {}
    required: list[str] = []
    branches: list[tuple[Any, bool]] = [(root, True)]
    # The list grows as it is read, and references may form a cycle.
    for number, (branch, always_applies) in enumerate(branches):
        if number >= _MOST_BRANCHES or not isinstance(branch, Mapping):
            continue
        for name, option in _of_type(branch, "properties", Mapping, {}).items():
            if option not in properties.setdefault(name, []):
                properties[name].append(option)
        if always_applies:
            required += [name for name in _of_type(branch, "required", list, []) if isinstance(name, str)]
        if reference := _of_type(branch, "$ref", str, ""):
            branches.append((_referred_to(root, reference), always_applies))
        for key in _COMBINATIONS:
            branches += [
                (each, always_applies and key == "allOf") for each in _of_type(branch, key, list, [])
            ]
    plain = {key: value for key, value in root.items() if key not in (*_NOT_AT_THE_ROOT, "required")}
    plain["type"] = "object"
    plain["properties"] = {
        name: all_[0] if len(all_) == 1 else {"anyOf": all_} for name, all_ in properties.items()
    }
    if required := [name for name in dict.fromkeys(required) if name in properties]:
        plain["required"] = required
    return plain


def _of_type(schema: Mapping[str, Any], key: str, kind: type, otherwise: Any) -> Any:
    return schema[key] if isinstance(schema.get(key), kind) else otherwise


def _referred_to(root: Any, reference: str) -> Any:
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, Mapping) else None
    return root


def _in_order(schema: Any) -> Any:
    """Keys are sorted, except that required properties come first: models write them in the order shown."""
    if isinstance(schema, list | tuple):
        return [_in_order(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    if schema.get("type") == "array" and "items" not in schema:
        schema = {**schema, "items": {}}  # OpenAI refuses an array without it.
    ordered = {}
    for key, value in sorted(schema.items()):
        if key in _NAMED_SCHEMAS and isinstance(value, Mapping):
            first = [name for name in _of_type(schema, "required", list, []) if isinstance(name, str)]
            names = dict.fromkeys([*first, *sorted(value)])
            ordered[key] = {name: _in_order(value[name]) for name in names if name in value}
        else:
            ordered[key] = value if key in _LITERALS else _in_order(value)
    return ordered
