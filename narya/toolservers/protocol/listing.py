"""Listing what a server offers, and mending it.

Agents validate a list as a whole, so one odd item would cost them all of it. A standard field of the wrong
shape is left out. A field that MCP does not define is kept.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from narya._util import limits
from narya.tools.source import Tool
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.protocol.output_schemas import usable_output_schema
from narya.wire import protocol
from narya.wire.codec import Message, decode
from narya.wire.protocol import as_object

Ask = Callable[[str, Mapping[str, Any]], Awaitable[Message]]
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


async def list_all(ask: Ask, listing: Listing) -> dict[str, dict[str, Any]]:
    """Every page of a list, with each item once, by its key. Raises `Fault`."""
    method, _, field, key = listing
    items: dict[str, dict[str, Any]] = {}
    cursors: set[str] = set()
    params: dict[str, str] = {}
    size = 0
    while True:
        reply = await ask(method, params)
        if reply.error is not None:
            if reply.error.get("code") == protocol.METHOD_NOT_FOUND:
                return items
            raise Fault(f"{method}: {protocol.describe_error(reply.error)}")
        page = as_object(decode(reply.result)) if reply.result else {}
        before = len(items)
        for item in listing.items(page):
            items.setdefault(item[key], item)
        size += len(reply.result)
        if max(len(items), len(cursors)) > limits.TOOLS_PER_SERVER:
            raise Fault(f"{method}: over the limit of {limits.TOOLS_PER_SERVER:,} {field} a server")
        if size > limits.MESSAGE_BYTES:
            raise Fault(f"{method}: {limits.MESSAGE_TOO_LARGE}")
        cursor = page.get("nextCursor")
        # Some servers give one cursor for every page, so only a page with nothing new shows a loop.
        if not isinstance(cursor, str) or (len(items) == before and (page.get(field) or cursor in cursors)):
            return items
        cursors.add(cursor)
        params = {"cursor": cursor}


async def list_tools(ask: Ask, log: Callable[[str], None]) -> dict[str, Tool]:
    """The server's tools in name order. Raises `Fault`."""
    tools = {}
    for name, given in sorted((await list_all(ask, TOOLS)).items()):
        definition = TOOLS.mend(given)
        if definition.get("execution", {}).get("taskSupport") == "required":
            log(f'left out "{name}", because it requires a task, and Narya relays none')
            continue
        if fields := [field for field in given | definition if definition.get(field) != given.get(field)]:
            log(f'mended the definition of "{name}", which an agent might reject: {", ".join(fields)}')
        tools[name] = Tool(name, definition)
    return tools
