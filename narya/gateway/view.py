"""What one agent sees: all of its servers merged, or one as it is. This is what the two have in common."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from attrs import define

from narya.gateway.exchange import Exchange
from narya.gateway.history import ListingHistory
from narya.gateway.relay import Adapter, Relay, RelayContext
from narya.tools.call_path import ToolCall, ToolPath
from narya.tools.source import Tool
from narya.toolservers.instance import ToolServer
from narya.toolservers.selection import Selection
from narya.wire.codec import Raw


@define(eq=False)
class View(Selection, ABC):
    _path: ToolPath
    _relaying: RelayContext
    history: ListingHistory

    @abstractmethod
    async def describe(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The endpoint's name and version, and its capabilities and instructions."""

    @abstractmethod
    def tools(self, is_modern: bool) -> Raw:
        """The `tools` array, as it is now."""

    @abstractmethod
    def listed_tool(self, name: str) -> Tool | None: ...

    @abstractmethod
    def list_tools(self, exchange: Exchange) -> None: ...

    @abstractmethod
    def call_tool(self, exchange: Exchange) -> Callable[[], Awaitable[None]] | None:
        """Relay the call, or return what answers it, if it is one that the host answers itself."""

    @abstractmethod
    async def serve(self, exchange: Exchange) -> None:
        """Any other request about prompts or resources."""

    @abstractmethod
    async def locate(self, uri: str, is_modern: bool) -> tuple[ToolServer, str]:
        """The server of a resource, and its URI there. Raises `ProtocolError`."""

    def takes_roots(self) -> bool:
        return self._tool_servers.has_scoped_servers and any(
            pool.config.scope != "host" for pool in self._usable().values()
        )

    async def settle(self) -> None:
        """The first time, wait a while for the servers that are still connecting."""
        await self.wait_while_connecting(self.history.deadline(self.connecting()))

    def state_of(self, kind: str, is_modern: bool) -> object:
        """Something that differs whenever this list may."""
        if kind == "tools":
            return self.tools(is_modern)
        snapshots = [server.snapshot for server in self.servers()]
        return [
            (each.info, each.changes.get(kind, 0))
            for each in snapshots
            if each.info and kind in each.info.capabilities
        ]

    def _relay(
        self,
        exchange: Exchange,
        server: ToolServer,
        params: dict[str, Any],
        call: ToolCall | None = None,
        adapt: Adapter | None = None,
    ) -> None:
        if exchange.is_open:  # It may have been cancelled before its task came this far.
            relay = Relay(self._relaying, exchange, server, params, call, self.absent_servers)
            relay.adapt = adapt
            relay.start()
