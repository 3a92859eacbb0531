"""One shared server as it is: its own names and instructions, and no budget."""

from collections.abc import Mapping
from math import inf
from typing import Any

from narya.gateway.eras import LISTINGS
from narya.gateway.exchange import Exchange
from narya.gateway.merged import CAPABILITIES
from narya.gateway.view import View
from narya.tools.call_path import ToolCall
from narya.tools.source import Tool
from narya.toolservers.instance import ToolServer
from narya.wire import protocol
from narya.wire.codec import ABSENT, Raw


class SingleView(View):
    async def settle(self) -> None:
        """As long as the server's first attempt takes. The agent has its own limit for a server's start."""
        await self.wait_while_connecting(inf)

    async def describe(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        await self.settle()
        server = self._listed()
        if server is None or (info := server.snapshot.info) is None:
            return protocol.IMPLEMENTATION, {"capabilities": CAPABILITIES}
        # `listChanged` is always declared, since any list may change when the server restarts.
        capabilities = {
            name: dict(value) for name, value in CAPABILITIES.items() if name in info.capabilities
        }
        if "resources" in capabilities:
            capabilities["resources"]["subscribe"] = info.offers("resources", "subscribe")
        offer: dict[str, Any] = {"capabilities": capabilities}
        if info.instructions:
            offer["instructions"] = info.instructions
        return {**protocol.IMPLEMENTATION, **info.implementation}, offer

    def tools(self, is_modern: bool) -> Raw:
        if (server := self._listed()) is None:
            return Raw(b"[]")
        entry = self._registry.entry(
            server, server.snapshot.tools, with_imported=self.caller.obeys_imported_rules
        )
        return entry.as_it_is if is_modern else entry.as_it_is_for_older_agents

    def listed_tool(self, name: str) -> Tool | None:
        return server.snapshot.tools.get(name) if (server := self._listed()) else None

    def list_tools(self, exchange: Exchange) -> None:
        exchange.answer({"tools": self.tools(exchange.features.is_modern)})

    def call_tool(self, exchange: Exchange) -> None:
        server, tool = self._server(), exchange.text("name")
        call = ToolCall(self._path, self.caller, server, tool, exchange.params.get("arguments", ABSENT))
        self._relay(exchange, server, {**exchange.params, "name": tool}, call)

    async def serve(self, exchange: Exchange) -> None:
        if (listing := LISTINGS.get(exchange.method)) and self._listed() is None:
            exchange.answer({listing.field: []})
        else:
            self._relay(exchange, self._server(), dict(exchange.params))

    async def locate(self, uri: str, is_modern: bool) -> tuple[ToolServer, str]:
        return self._server(), uri

    def _server(self) -> ToolServer:
        (name,) = self._only or ()
        return self.resolve(name)

    def _listed(self) -> ToolServer | None:
        return next((server for server in self.servers() if server.snapshot.listed), None)
