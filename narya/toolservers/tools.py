"""Listing what a server offers, and mending the tool definitions that an agent would reject."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from attrs import frozen

from narya import limits
from narya.toolservers.faults import Fault
from narya.wire import protocol
from narya.wire.codec import Message, decode

Ask = Callable[[str, Mapping[str, Any]], Awaitable[Message]]

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_FIELD_TYPES = {
    "title": str,
    "description": str,
    "annotations": dict,
    "execution": dict,
    "icons": list,
    "_meta": dict,
}


@frozen
class Tool:
    name: str
    definition: Mapping[str, Any]

    @property
    def is_read_only(self) -> bool:
        return bool(self.definition.get("annotations", {}).get("readOnlyHint"))


async def list_all(ask: Ask, method: str, field: str, key: str) -> dict[str, dict[str, Any]]:
    """Every page of a list, with each item once, by its `key`. Raises `Fault`."""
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
        page = protocol.as_object(decode(reply.result)) if reply.result else {}
        before = len(items)
        found = page.get(field)
        for item in found if isinstance(found, list) else ():
            if isinstance(item, dict) and isinstance(item.get(key), str) and item[key]:
                items.setdefault(item[key], item)
        size += len(reply.result)
        if max(len(items), len(cursors)) > limits.TOOLS_PER_SERVER:
            raise Fault(f"{method}: over the limit of {limits.TOOLS_PER_SERVER:,} {field} a server")
        if size > limits.MESSAGE_BYTES:
            raise Fault(f"{method}: {limits.MESSAGE_TOO_LARGE}")
        cursor = page.get("nextCursor")
        only_repeats = found and len(items) == before
        if not isinstance(cursor, str) or cursor in cursors or only_repeats:
            return items
        cursors.add(cursor)
        params = {"cursor": cursor}


async def list_tools(ask: Ask, log: Callable[[str], None]) -> dict[str, Tool]:
    """The server's tools in name order. Raises `Fault`."""
    definitions = await list_all(ask, "tools/list", "tools", "name")
    tools = {}
    for name in sorted(definitions):
        definition = mend(definitions[name])
        if definition != definitions[name]:
            log(f'mended the invalid definition of "{name}"')
        tools[name] = Tool(name, definition)
    return tools


def mend(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Agents validate a list as a whole, so one odd definition would cost them every tool."""
    mended = _without_mistyped(definition, _FIELD_TYPES)
    mended["inputSchema"] = _object_schema(definition.get("inputSchema"))
    if "annotations" in mended:
        types = {"title": str, **dict.fromkeys(_HINTS, bool)}
        mended["annotations"] = _without_mistyped(mended["annotations"], types)
    if not isinstance(mended.get("outputSchema", {}), dict):
        del mended["outputSchema"]
    return mended


def _without_mistyped(fields: Mapping[str, Any], types: Mapping[str, type]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if isinstance(value, types.get(key, object))}


def _object_schema(schema: Any) -> dict[str, Any]:
    mended = _without_mistyped(protocol.as_object(schema), {"properties": dict, "required": list})
    mended["type"] = "object"
    if "required" in mended:
        mended["required"] = [name for name in mended["required"] if isinstance(name, str)]
    if "properties" in mended:
        mended["properties"] = {
            name: {"not": {}} if value is False else protocol.as_object(value)
            for name, value in mended["properties"].items()
        }
    return mended
