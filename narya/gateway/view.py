"""What one agent sees: all of its servers merged, or one as it is. This is what the two have in common."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import datetime
from typing import Any

import trio
from attrs import define

from narya._util.text import shorten
from narya.errors import unknown_server
from narya.gateway.exchange import Exchange
from narya.gateway.history import ListingHistory
from narya.gateway.relay import Adapter, Relay, RelayContext
from narya.model import Status
from narya.tools.call_path import ToolCall, ToolPath
from narya.tools.caller import Caller
from narya.tools.registry import Registry
from narya.tools.source import Tool
from narya.toolservers.instance import ToolServer
from narya.toolservers.pool import Pool
from narya.toolservers.servers import ToolServers
from narya.wire.codec import Raw

_MOST_NOTES = 10
_NOTE_LENGTH = 700


@define(eq=False)
class View(ABC):
    _path: ToolPath
    _tool_servers: ToolServers
    _registry: Registry
    _caller: Caller
    _relaying: RelayContext
    history: ListingHistory
    _only: Collection[str] | None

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

    def servers(self) -> list[ToolServer]:
        """The instance of each server whose lists this agent is shown."""
        return [pool.acquire(self._caller) for pool in self._usable().values()]

    def find(self, server: str) -> ToolServer | None:
        pool = self._usable().get(server)
        return pool.acquire(self._caller) if pool else None

    def takes_roots(self) -> bool:
        return self._tool_servers.has_scoped_servers and any(
            pool.config.scope != "host" for pool in self._usable().values()
        )

    def resolve(self, server: str) -> ToolServer:
        if self._only is not None and server not in self._only:
            raise unknown_server(server, self._usable())
        return self._tool_servers.resolve(self._caller, server)

    async def settle(self) -> None:
        """The first time, wait a while for the servers that are still connecting."""
        await self._wait_while_connecting(self.history.deadline(self.connecting()))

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

    def absent_servers(self, but: object = None) -> str:
        """A note for a model, since the person is usually inside the agent and not at our terminal."""
        absent = [each for each in self.servers() if not each.snapshot.listed and each is not but]
        notes = [shorten(each.refusal().message, _NOTE_LENGTH) for each in absent[:_MOST_NOTES]]
        if absent[_MOST_NOTES:]:
            notes.append(f"Also unavailable: {', '.join(each.name for each in absent[_MOST_NOTES:])}.")
        return "\n\n" + "\n".join(notes) if notes else ""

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

    def _usable(self) -> dict[str, Pool]:
        pools = self._tool_servers.pools
        names = pools if self._only is None else sorted(name for name in self._only if name in pools)
        return {name: pools[name] for name in names if self._caller.may_use(pools[name].config)}

    def connecting(self) -> set[tuple[str, datetime]]:
        snapshots = [server.snapshot for server in self.servers()]
        return {(each.name, each.since) for each in snapshots if each.status is Status.CONNECTING}

    async def _wait_while_connecting(self, deadline: float) -> None:
        if trio.current_time() < deadline:
            with trio.move_on_at(deadline):
                while self.connecting():
                    await self._tool_servers.changed()
