"""The servers that one agent may use, and their tools. The agent is an MCP client, or a session's model."""

from collections.abc import Collection, Container, Mapping
from datetime import datetime

import trio
from attrs import define, field

from narya._util.text import shorten
from narya.errors import unknown_server
from narya.model import Status
from narya.permissions.rules import is_denied
from narya.tools.caller import Caller
from narya.tools.catalogue import Catalogue
from narya.tools.registry import Registry
from narya.tools.search.finding import find_tools
from narya.toolservers.instance import ToolServer
from narya.toolservers.pool import Pool
from narya.toolservers.servers import ToolServers
from narya.wire.names import listed_name, split_plain_name

INSTRUCTIONS_LENGTH = 4000

_MOST_NOTES = 10
_NOTE_LENGTH = 700


@define(eq=False)
class Selection:
    _tool_servers: ToolServers
    _registry: Registry
    caller: Caller
    _only: Collection[str] | None
    # The servers that a session alone has. A declared server of the same name hides one.
    _own: Mapping[str, Pool] | None = field(default=None, kw_only=True)

    def servers(self) -> list[ToolServer]:
        """The instance of each server whose lists this agent is shown."""
        return [pool.acquire(self.caller) for pool in self._usable().values()]

    def find(self, server: str) -> ToolServer | None:
        pool = self._usable().get(server)
        return pool.acquire(self.caller) if pool else None

    def resolve(self, server: str) -> ToolServer:
        if self._only is not None and server not in self._only:
            raise unknown_server(server, self._usable())
        if self._own and (found := self.find(server)):
            return found
        return self._tool_servers.resolve(self.caller, server)

    def catalogue(self, budget: int | None = None) -> Catalogue:
        # Many agents list only once, so a server that is slow to start is shown as it last was.
        shown = (server for server in self.servers() if server.snapshot.listed or server.is_expected)
        return self._registry.catalogue(
            (self._registry.entry(each, each.last_tools) for each in shown), budget
        )

    def tool_named(self, name: str) -> tuple[str, str] | None:
        """The server and the tool that a name in the catalogue stands for."""
        if plain := split_plain_name(name):
            return plain
        for server in self.servers():
            if item := self._registry.entry(server, server.last_tools).by_listed_name.get(name):
                return item.server, item.tool.name
        # A denied tool is not in the registry, but the attempt to call it has to be recorded.
        for server in self.servers():
            for tool in server.last_tools:
                if is_denied(server.config, tool, True) and listed_name(server.name, tool) == name:
                    return server.name, tool
        return None

    async def find_tools(
        self, query: str, only: str | None, limit: int | None, listed: Container[str]
    ) -> str:
        if only is not None and only not in self._usable():
            self.resolve(only)
        servers = [server for server in self.servers() if only in (None, server.name)]
        text = await find_tools(self._registry.search, self._registry.entries(servers), query, limit, listed)
        if only and (info := servers[0].snapshot.info) and info.instructions:
            text += f"\n\nInstructions from {only}:\n{shorten(info.instructions, INSTRUCTIONS_LENGTH)}"
        return text + self.absent_servers()

    def absent_servers(self, but: object = None) -> str:
        """A note for a model, since the person is usually inside the agent and not at our terminal."""
        absent = [each for each in self.servers() if not each.snapshot.listed and each is not but]
        notes = [shorten(each.refusal().message, _NOTE_LENGTH) for each in absent[:_MOST_NOTES]]
        if absent[_MOST_NOTES:]:
            notes.append(f"Also unavailable: {', '.join(each.name for each in absent[_MOST_NOTES:])}.")
        return "\n\n" + "\n".join(notes) if notes else ""

    def connecting(self) -> set[tuple[str, datetime]]:
        snapshots = [server.snapshot for server in self.servers()]
        return {(each.name, each.since) for each in snapshots if each.status is Status.CONNECTING}

    async def wait_while_connecting(self, deadline: float) -> None:
        if trio.current_time() < deadline:
            with trio.move_on_at(deadline):
                while self.connecting():
                    await self._tool_servers.changed()

    def _usable(self) -> dict[str, Pool]:
        pools = self._tool_servers.pools
        if self._own:
            declares = self._tool_servers.declares
            pools = pools | {name: pool for name, pool in self._own.items() if not declares(name)}
        names = pools if self._only is None else sorted(name for name in self._only if name in pools)
        return {name: pools[name] for name in names if self.caller.may_use(pools[name].config)}
