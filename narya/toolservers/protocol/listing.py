"""Listing what a server offers."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from narya._util import limits
from narya.tools.source import Tool
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.protocol.mending import TOOLS, Listing
from narya.wire import protocol
from narya.wire.codec import Message, decode

Ask = Callable[[str, Mapping[str, Any]], Awaitable[Message]]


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
        page = protocol.as_object(decode(reply.result)) if reply.result else {}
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
