"""Mending what a server lists. Agents validate a list as a whole, so one odd item would cost them all of it.

A standard field of the wrong shape is left out. A field that MCP does not define is kept.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from narya.toolservers.protocol.output_schemas import usable_output_schema
from narya.wire.protocol import as_object

# Gives a value as an agent would accept it, or None if nothing of it can be kept.
Mender = Callable[[Any], Any]

_TIME = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)")


def _of_type(kind: type) -> Mender:
    return lambda value: value if type(value) is kind else None


def _one_of(*choices: str) -> Mender:
    return lambda value: value if value in choices else None


def _number(most: float) -> Mender:
    return lambda value: value if type(value) in (int, float) and 0 <= value <= most else None


def _list_of(mend: Mender) -> Mender:
    return lambda value: (
        [item for item in map(mend, value) if item is not None] if isinstance(value, list) else None
    )


def _object(fields: Mapping[str, Mender], needs: str | None = None) -> Mender:
    def mend(value: Any) -> dict[str, Any] | None:
        if not isinstance(value, dict) or (needs and not isinstance(value.get(needs), str)):
            return None
        mended = {name: fields[name](item) if name in fields else item for name, item in value.items()}
        return {name: item for name, item in mended.items() if item is not None or name not in fields}

    return mend


def _time(value: Any) -> Any:
    with suppress(ValueError, TypeError):
        if _TIME.fullmatch(value) and datetime.fromisoformat(value):
            return value
    return None


def _properties(value: Any) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        return None
    return {name: {"not": {}} if schema is False else as_object(schema) for name, schema in value.items()}


_TEXT, _FLAG = _of_type(str), _of_type(bool)
_SCHEMA = _object({"properties": _properties, "required": _list_of(_TEXT)})
_ICON = _object({"mimeType": _TEXT, "sizes": _list_of(_TEXT), "theme": _one_of("light", "dark")}, "src")
_COMMON = {
    "name": _TEXT,
    "title": _TEXT,
    "description": _TEXT,
    "icons": _list_of(_ICON),
    "_meta": _object({}),
}
_HINTS = dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), _FLAG)
_TOOL = _object(
    {
        **_COMMON,
        "annotations": _object({"title": _TEXT, **_HINTS}),
        "execution": _object({"taskSupport": _one_of("required", "optional", "forbidden")}),
        "outputSchema": lambda schema: _SCHEMA(usable_output_schema(schema)),
    }
)
_ARGUMENT = _object({"title": _TEXT, "description": _TEXT, "required": _FLAG}, "name")
_PROMPT = _object({**_COMMON, "arguments": _list_of(_ARGUMENT)})
_RESOURCE = _object(
    {
        **_COMMON,
        "mimeType": _TEXT,
        "size": lambda size: _number(2**53)(size) if type(size) is int else None,
        "annotations": _object(
            {
                "audience": _list_of(_one_of("user", "assistant")),
                "priority": _number(1),
                "lastModified": _time,
            }
        ),
    }
)
mend_implementation = _object({**_COMMON, "version": _TEXT, "websiteUrl": _TEXT})


class Listing(NamedTuple):
    method: str
    capability: str
    field: str
    key: str

    def items(self, page: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Those that have their key, as the server gave them."""
        found = page.get(self.field)
        items = map(as_object, found if isinstance(found, list) else ())
        return [item for item in items if isinstance(item.get(self.key), str) and item[self.key]]

    def mend(self, item: dict[str, Any]) -> dict[str, Any]:
        if self is TOOLS:
            schema = _SCHEMA(as_object(item.get("inputSchema"))) | {"type": "object"}
            return {**_TOOL(item), "inputSchema": schema}
        return {"name": item[self.key], **(_PROMPT if self is PROMPTS else _RESOURCE)(item)}


TOOLS = Listing("tools/list", "tools", "tools", "name")
PROMPTS = Listing("prompts/list", "prompts", "prompts", "name")
RESOURCES = Listing("resources/list", "resources", "resources", "uri")
TEMPLATES = Listing("resources/templates/list", "resources", "resourceTemplates", "uriTemplate")
