"""Whether an agent can compile a tool's `outputSchema`.

The TypeScript SDK compiles each with Ajv as it lists the tools, and one failure loses the whole list. A tool
works as well with no `outputSchema`, so only what is known to compile passes.
"""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_DIALECT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/20(19-09|20-12))/schema#?")
# Ajv finds these even under a keyword that it does not know, and refuses a name that it has seen before.
_ANCHOR = re.compile(rb'"\$(id|anchor|dynamicAnchor)": "')
_POINTER = re.compile(r"#(/(?!__proto__)[\w$.~-]+)*", re.ASCII)
# Ajv recurses into each level, branch and reference, and can run out of stack not far past these.
_DEEPEST = 200
_MOST_SUBSCHEMAS = 500
_LONGEST_PATTERN = 2000

# The syntax that Python shares with JavaScript's strict `u` mode.
_ESCAPE = r"\\(?:[dDsSwWfnrtv^$\\.*+?()\[\]{}|/]|x[0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})"
_ATOM = rf"(?:[^\\^$*+?()\[\]{{}}|]|{_ESCAPE}|\[\^?+(?:[^\\\]]|\\-|{_ESCAPE})++\])"
_REPEAT = r"(?:(?:[*+?]|\{[0-9]{1,6}(?:,[0-9]{0,6})?\})\??)?+"
_TERM = rf"{_ATOM}{_REPEAT}|[|^$]|\\[bB]"
_SHARED_SYNTAX = re.compile(rf"(?:{_TERM}|\(\?<?[=!](?:{_TERM})*+\)|\((?:\?:)?|\){_REPEAT})*+")

_WITH_A_SCHEMA = {"additionalItems", "additionalProperties", "contains", "propertyNames", "items"}
_WITH_A_SCHEMA |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
_WITH_A_LIST = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
_WITH_A_MAP = {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"}


def usable_output_schema(schema: Any) -> dict[str, Any] | None:
    """The schema, in a form that compiles beside any other. None if that is in doubt."""
    if not isinstance(schema, dict):
        return None
    # Ajv would check a tool's results against another tool's schema that has the same `$id`.
    usable = {keyword: value for keyword, value in schema.items() if keyword != "$id"}
    if not _DIALECT.fullmatch(str(usable.get("$schema"))):
        usable.pop("$schema", None)
    try:
        text = json.dumps(usable, ensure_ascii=False, allow_nan=False).encode()
        schemas = dict(_subschemas(usable, "#"))
    except ValueError:
        return None
    if len(schemas) > _MOST_SUBSCHEMAS or _ANCHOR.search(text):
        return None
    if not all(map(_has_valid_keywords, schemas.values())):
        return None
    depths = {"#": max(pointer.count("/") for pointer in schemas)}
    for pointer, each in schemas.items():
        if (target := each.get("$ref")) is not None:
            # A reference to a reference may be part of a loop with no end.
            if target not in schemas or "$ref" in schemas[target]:
                return None
            depths[target] = max(depths.get(target, 0), pointer.count("/"))
    return usable if sum(depths.values()) <= _DEEPEST else None


def _subschemas(schema: Any, pointer: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each schema within a schema, by its JSON pointer. Raises `ValueError` for what should be one."""
    if not isinstance(schema, dict | bool):
        raise ValueError(pointer)
    keywords = schema if isinstance(schema, dict) else {}
    yield pointer, keywords
    for keyword, value in keywords.items():
        if keyword in _WITH_A_LIST and isinstance(value, list) and value:
            for index, branch in enumerate(value):
                yield from _subschemas(branch, f"{pointer}/{keyword}/{index}")
        elif keyword in _WITH_A_MAP and isinstance(value, dict):
            for name, member in value.items():
                if not (keyword == "dependencies" and _are_names(member)):
                    step = name.replace("~", "~0").replace("/", "~1")
                    yield from _subschemas(member, f"{pointer}/{keyword}/{step}")
        elif keyword in _WITH_A_SCHEMA:
            yield from _subschemas(value, f"{pointer}/{keyword}")
        elif keyword in _WITH_A_LIST or keyword in _WITH_A_MAP:
            raise ValueError(pointer)


def _has_valid_keywords(schema: dict[str, Any]) -> bool:
    if not all(_VALID[keyword](value) for keyword, value in schema.items() if keyword in _VALID):
        return False
    types = _as_list(schema.get("type", []))
    return "nullable" not in schema or bool(types and (schema["nullable"] or "null" not in types))


def _is_pattern(pattern: Any) -> bool:
    if not (isinstance(pattern, str) and len(pattern) <= _LONGEST_PATTERN):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(_SHARED_SYNTAX.fullmatch(pattern) and re.compile(pattern))
    except (re.error, OverflowError, RecursionError):
        return False


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


_NUMBERS = """
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
    minLength maxLength minItems maxItems minProperties maxProperties
"""
_NEVER = """
    id $id $anchor $async $dynamicAnchor $dynamicRef $recursiveAnchor $recursiveRef
    formatMinimum formatMaximum formatExclusiveMinimum formatExclusiveMaximum
"""
_VALID: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(_NUMBERS.split(), lambda value: type(value) in (int, float)),
    **dict.fromkeys(_NEVER.split(), lambda value: False),
    **dict.fromkeys(("uniqueItems", "nullable"), lambda value: isinstance(value, bool)),
    "format": lambda value: isinstance(value, str),
    "type": lambda value: value and all(name in _TYPES for name in _as_list(value)),
    "enum": lambda value: value and isinstance(value, list),
    "required": _are_names,
    "pattern": _is_pattern,
    "patternProperties": lambda value: all(map(_is_pattern, value)),
    "$ref": lambda value: isinstance(value, str) and _POINTER.fullmatch(value),
}
