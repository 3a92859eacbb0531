"""From `key=value` on a command line to a tool's arguments, typed by its schema."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from narya._util.text import printable, suggestion
from narya.cli.output import note
from narya.wire.protocol import as_object

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_MOST_REFERENCES = 20


def split_pairs(pairs: Sequence[str]) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise _usage(f'"{pair}" is not key=value. To give JSON, use --args.')
        given.setdefault(key, []).append(value)
    return given


def typed_arguments(given: Mapping[str, list[str]], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Give each value the type in the tool's schema. An array's key may be repeated, once for each item."""
    properties, arguments = schema.get("properties", {}), {}
    for key, values in given.items():
        if properties and key not in properties and not schema.get("additionalProperties"):
            complaint = f'The tool has no parameter "{key}"{suggestion(key, properties)}.'
            if "additionalProperties" in schema:
                raise _usage(complaint)
            note(complaint)
        options = _alternatives(properties.get(key), schema)
        types, arrays = _types(options), [option for option in options if "array" in _types([option])]
        is_one_value = len(values) == 1 and (values[0].lstrip().startswith("[") or "string" in types)
        if arrays and not is_one_value:
            item_types = _types(_alternatives(arrays[0].get("items"), schema))
            arguments[key] = [_typed(key, value, item_types) for value in values]
        elif len(values) > 1:
            raise _usage(f'"{key}" is given {len(values)} times, and is not an array.')
        else:
            arguments[key] = _typed(key, values[0], types)
    return arguments


def _typed(key: str, text: str, types: list[str]) -> Any:
    with suppress(ValueError, RecursionError):
        value = json.loads(text.lower() if text in ("True", "False") else text, parse_constant=int)
        fits = any(type(value) in _PYTHON_TYPES.get(name, ()) for name in types)
        if not types or (fits and (value is not None or "string" not in types)):
            return value
    if not types or "string" in types:
        return text
    raise _usage(f'"{key}" takes {" or ".join(dict.fromkeys(types))}, and "{text}" is not that.')


def _types(options: list[dict[str, Any]]) -> list[str]:
    names: list[Any] = []
    for option in options:
        declared, values = option.get("type"), option.get("enum")
        if declared is None and isinstance(values, list) and all(isinstance(each, str) for each in values):
            declared = "string"
        names += declared if isinstance(declared, list) else [declared]
    return [name for name in names if isinstance(name, str)]


def _alternatives(schema: Any, root: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The schema and all that it refers to or combines."""
    found = [as_object(schema)]
    for option in found:
        if len(found) > _MOST_REFERENCES:
            break
        if str(option.get("$ref")).startswith("#/"):
            target = root
            for part in option["$ref"].split("/")[1:]:
                target = as_object(target.get(part))
            found.append(dict(target))
        for keyword in ("anyOf", "oneOf", "allOf"):
            if isinstance(option.get(keyword), list):
                found += map(as_object, option[keyword])
    return found


def _usage(message: str) -> click.UsageError:
    return click.UsageError(printable(message))
