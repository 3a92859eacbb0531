"""One shared server as it is: its own names and instructions, and no budget."""

from collections.abc import Mapping
from math import inf
from typing import Any

from narya.calls.callers import Caller
from narya.calls.path import CallPath
from narya.catalogue.registry import Registry
from narya.gateway.exchange import Exchange
from narya.gateway.history import History
from narya.gateway.merged import CAPABILITIES
from narya.gateway.view import View
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.tools import Tool
from narya.wire import protocol
from narya.wire.codec import Raw

_LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


class SingleView(View):
    def __init__(
        self, path: CallPath, registry: Registry, caller: Caller, history: History, server: str
    ) -> None:
        super().__init__(path, registry, caller, history, [server])
        self._name = server

    async def settle(self) -> None:
        """As long as the server's first attempt takes. The agent has its own limit for a server's start."""
        await self._wait_while_connecting(inf)

    async def describe(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        await self.settle()
        server = self._listed()
        if server is None or (profile := server.snapshot.profile) is None:
            return protocol.IMPLEMENTATION, {"capabilities": CAPABILITIES}
        # Any of its lists changes when it restarts, whatever it says itself.
        capabilities = {
            name: dict(value) for name, value in CAPABILITIES.items() if name in profile.capabilities
        }
        if "resources" in capabilities:
            capabilities["resources"]["subscribe"] = profile.offers("resources", "subscribe")
        instructions = {"instructions": profile.instructions} if profile.instructions else {}
        return {**protocol.IMPLEMENTATION, **profile.implementation}, {
            "capabilities": capabilities,
            **instructions,
        }

    def tools(self, is_modern: bool) -> Raw:
        if (server := self._listed()) is None:
            return Raw(b"[]")
        shelf = self._registry.shelf(server, with_imported=self._caller.obeys_imported_rules)
        return shelf.as_it_is if is_modern else shelf.as_it_is_for_older_agents

    def listed_tool(self, name: str) -> Tool | None:
        return server.snapshot.tools.get(name) if (server := self._listed()) else None

    def list_tools(self, exchange: Exchange) -> None:
        exchange.answer({"tools": self.tools(exchange.abilities.is_modern)})

    def call_tool(self, exchange: Exchange) -> None:
        exchange.relay(self.resolve(self._name), {**exchange.params, "name": exchange.text("name")})

    async def serve(self, exchange: Exchange) -> None:
        if exchange.method in _LISTS:
            await self.settle()
            if self._listed() is None:
                exchange.answer({_LISTS[exchange.method]: []})
                return
        exchange.relay(self.resolve(self._name), dict(exchange.params))

    async def locate(self, uri: str, is_modern: bool) -> tuple[Supervisor, str]:
        return self.resolve(self._name), uri

    def _listed(self) -> Supervisor | None:
        return next((server for server in self.servers() if server.snapshot.listed), None)
