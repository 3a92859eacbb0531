"""All of an agent's servers as one, inside the budget."""

from collections.abc import Awaitable, Callable, Container, Mapping
from functools import partial
from typing import Any

from attrs import define, field

from narya.errors import NaryaError, Problem
from narya.gateway import uris
from narya.gateway.eras import ProtocolError, resource_not_found
from narya.gateway.exchange import Exchange
from narya.gateway.listings import Items, Listings
from narya.gateway.view import View
from narya.tools import own_arguments
from narya.tools.call_path import ToolCall
from narya.tools.catalogue import Catalogue
from narya.tools.fixed import CALL_READ_ONLY_TOOL, CALL_TOOL, FIND_TOOLS
from narya.tools.source import Tool
from narya.toolservers.instance import ToolServer
from narya.toolservers.protocol.listing import PROMPTS, RESOURCES, TEMPLATES, Listing
from narya.wire import protocol
from narya.wire.codec import ABSENT, Fields, Raw, decode
from narya.wire.names import listed_name, split_plain_name

CAPABILITIES: Mapping[str, Mapping[str, bool]] = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_LISTINGS = {listing.method: listing for listing in (PROMPTS, RESOURCES, TEMPLATES)}
_MOST_LINKS = 1000


@define(eq=False)
class MergedView(View):
    _listings: Listings
    _last_given: Catalogue | None = field(default=None, init=False)
    # The server that last linked to each URI in a result.
    _links: dict[str, str] = field(factory=dict, init=False)

    async def describe(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        return protocol.IMPLEMENTATION, {"capabilities": CAPABILITIES}

    def tools(self, is_modern: bool) -> Raw:
        return self.catalogue().tools

    def listed_tool(self, name: str) -> Tool | None:
        item = self.catalogue().listed.get(name)
        return item.tool if item else None

    def list_tools(self, exchange: Exchange) -> None:
        self._last_given = self.catalogue()
        exchange.answer({"tools": self._last_given.tools})

    def call_tool(self, exchange: Exchange) -> Callable[[], Awaitable[None]] | None:
        name, check = exchange.text("name"), None
        exchange.is_indirect = name in (FIND_TOOLS, CALL_TOOL, CALL_READ_ONLY_TOOL)
        if name == FIND_TOOLS:
            return partial(self._find_tools, exchange)
        if exchange.is_indirect:
            server, tool, arguments = own_arguments.read_call(exchange.params)
            # It is checked again at sending, since its server may be connecting, and so in no listing yet.
            check = partial(self._refuse_if_listed, server, tool)
            check()
            params = {**exchange.params, "name": tool, "arguments": arguments}
        elif named := self.tool_named(name):
            server, tool = named
            params, arguments = {**exchange.params, "name": tool}, exchange.params.get("arguments", ABSENT)
        else:
            raise NaryaError(
                Problem.UNKNOWN_TOOL, f'There is no tool "{name}". Look for one with {FIND_TOOLS}.'
            )
        instance = self.resolve(server)
        call = ToolCall(self._path, self.caller, instance, tool, arguments, name == CALL_READ_ONLY_TOOL)
        call.check = check
        adapt = partial(self._remember_links, server) if self._has(instance, "resources") else None
        self._relay(exchange, instance, params, call, adapt)
        return None

    async def serve(self, exchange: Exchange) -> None:
        if listing := _LISTINGS.get(exchange.method):
            merged_key = listed_name if listing is PROMPTS else uris.merged_uri
            items = [
                {**item, listing.key: merged_key(server, key)}
                for server, found in (await self._list(listing)).items()
                for key, item in found.items()
            ]
            exchange.answer({listing.field: items})
        elif exchange.method == "prompts/get":
            server, name = await self._find_prompt(exchange.text("name"))
            self._relay(exchange, server, {**exchange.params, "name": name})
        elif exchange.method == "resources/read":
            server, uri = await self.locate(exchange.text("uri"), exchange.features.is_modern)
            adapt = partial(uris.with_merged_contents, server.name) if uri != exchange.text("uri") else None
            self._relay(exchange, server, {**exchange.params, "uri": uri}, adapt=adapt)
        else:
            await self._complete(exchange)

    async def locate(self, uri: str, is_modern: bool) -> tuple[ToolServer, str]:
        server, own_uri = uris.split_uri(uri) or (self._links.get(uri), uri)
        if server is None:
            owners = [name for name, found in (await self._list(RESOURCES)).items() if uri in found] or [
                name
                for name, found in (await self._list(TEMPLATES)).items()
                if any(uris.could_match(template, uri) for template in found)
            ]
            if len(owners) != 1:
                choices = " or ".join(uris.merged_uri(owner, uri) for owner in owners)
                reason = (
                    f"Several servers have this resource. Use {choices}" if owners else "Resource not found"
                )
                raise resource_not_found(uri, reason, is_modern)
            server = owners[0]
        return self.resolve(server), own_uri

    def _listed(self) -> Container[str]:
        """An agent that has not listed here may have done so on an earlier host, or in another request."""
        return (self._last_given or self.catalogue()).listed

    def _refuse_if_listed(self, server: str, tool: str) -> None:
        """The agent may have rules of its own for a listed tool, which would not see its name here."""
        name = listed_name(server, tool)
        if name in self._listed():
            raise NaryaError(Problem.DENIED, f'This tool is in your list as "{name}". Call it by that name.')

    async def _find_tools(self, exchange: Exchange) -> None:
        query, only, limit = own_arguments.read_search(exchange.params)
        await self.settle()
        exchange.answer_in_text(await self.find_tools(query, only, limit, self._listed()))

    def _remember_links(self, server: str, result: Raw | Fields) -> Raw | Fields:
        for uri in uris.linked_uris(result):
            self._links.pop(uri, None)
            self._links[uri] = server
            if len(self._links) > _MOST_LINKS:
                del self._links[next(iter(self._links))]
        return result

    async def _list(self, listing: Listing) -> dict[str, Items]:
        await self.settle()
        servers = [server for server in self.servers() if self._has(server, listing.capability)]
        return await self._listings.of(servers, listing, self.caller)

    async def _find_prompt(self, listed: str) -> tuple[ToolServer, str]:
        if plain := split_plain_name(listed):
            return self.resolve(plain[0]), plain[1]
        for server, prompts in (await self._list(PROMPTS)).items():
            for name in prompts:
                if listed_name(server, name) == listed:
                    return self.resolve(server), name
        raise ProtocolError(protocol.INVALID_PARAMS, f'There is no prompt "{listed}".')

    async def _complete(self, exchange: Exchange) -> None:
        reference = protocol.as_object(decode(exchange.params.get("ref") or b"{}"))
        if isinstance(reference.get("name"), str) and reference.get("type") == "ref/prompt":
            server, reference["name"] = await self._find_prompt(reference["name"])
        elif isinstance(reference.get("uri"), str):
            server, reference["uri"] = await self.locate(reference["uri"], exchange.features.is_modern)
        else:
            raise ProtocolError(protocol.INVALID_PARAMS, '"ref" must name a prompt or a resource')
        info = server.snapshot.info
        # 2024-11-05 has completion, but no capability for it.
        if info and not self._has(server, "completions") and info.revision > protocol.OLDER_REVISIONS[0]:
            exchange.answer({"completion": {"values": []}})
        else:
            self._relay(exchange, server, {**exchange.params, "ref": reference})

    @staticmethod
    def _has(server: ToolServer, capability: str) -> bool:
        return server.snapshot.info is not None and capability in server.snapshot.info.capabilities
