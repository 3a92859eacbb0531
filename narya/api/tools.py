"""The registry and the catalogue."""

import os
from collections.abc import Iterator, Mapping, Sequence
from math import inf

import trio
from attrs import asdict

from narya._util.limits import WAIT_FOR_CONNECTION
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.errors import invalid_request
from narya.model import CatalogueCost, Page, Status, Tool
from narya.operations import GetCatalogue, ListTools, QueryTools
from narya.tools.caller import Caller, CallerContext
from narya.tools.entry import Item, RegistryEntry
from narya.toolservers.instance import ToolServer
from narya.toolservers.servers import ToolServers

_WAIT_FOR_SCOPED_INSTANCES = 30


def caller_context(directory: str | None, environment: Mapping[str, str] | None) -> CallerContext:
    # `Path.is_dir` raises for a name that is too long, where `os.path.isdir` returns False.
    if directory is not None and not os.path.isdir(directory):  # noqa: PTH112
        raise invalid_request({"directory": "expected a folder that exists"})
    if any("\0" in name + value or "=" in name or not name for name, value in (environment or {}).items()):
        raise invalid_request({"environment": 'expected names with no "=", and no NUL character'})
    return CallerContext(directory=directory and os.path.realpath(directory), environment=environment or {})


@handles
async def list_tools(services: Services, request: ListTools) -> Page[Tool]:
    return await query_tools(services, QueryTools(**asdict(request)))


@handles
async def query_tools(services: Services, request: QueryTools) -> Page[Tool]:
    entries = await _registry_entries(services, request)
    keyed: Iterator[tuple[object, Item]]
    if request.query and request.query.strip():
        # Scores move when any tool changes, so a search's cursor is a position.
        seen = read_cursor(request.cursor, int) or 0
        ranked = await services.registry.search.rank(entries, request.query)
        keyed = ((position, item) for position, item in enumerate(ranked, 1) if position > seen)
    else:
        after = read_cursor(request.cursor, tuple[str, str]) or ("", "")
        items = (item for entry in entries if entry.server >= after[0] for item in entry.items)
        keyed = ((key, item) for item in items if (key := (item.server, item.tool.name)) > after)
    wanted = ((key, item.for_the_api) for key, item in keyed if request.name in (None, item.tool.name))
    return page_of(wanted, request.limit)


@handles
async def get_catalogue(services: Services, _: GetCatalogue) -> CatalogueCost:
    return services.catalogue().cost(services.counts.__getitem__)


async def _registry_entries(services: Services, request: QueryTools) -> Sequence[RegistryEntry]:
    tool_servers = services.tool_servers
    pools = (
        list(tool_servers.pools.values()) if request.server is None else [tool_servers.find(request.server)]
    )
    if request.directory is None and request.environment is None and not request.required:
        return services.registry.entries(pool.representative for pool in pools)
    caller = Caller("api", is_transient=True, context=caller_context(request.directory, request.environment))
    try:
        servers = [pool.acquire(caller) for pool in pools]
        if request.required and request.server:
            await _wait_as_a_call_would(tool_servers, servers[0])
        with trio.move_on_after(_WAIT_FOR_SCOPED_INSTANCES):
            scoped = [server for server in servers if server.config.scope != "host"]
            while any(server.snapshot.status is Status.CONNECTING for server in scoped):
                await tool_servers.changed()
        return services.registry.entries(servers)
    finally:
        tool_servers.release(caller)


async def _wait_as_a_call_would(tool_servers: ToolServers, server: ToolServer) -> None:
    deadline = trio.current_time() + WAIT_FOR_CONNECTION
    while not server.snapshot.listed:
        is_starting, next_attempt = server.snapshot.status is Status.CONNECTING, server.next_attempt
        if not is_starting and max(next_attempt or 0, trio.current_time()) >= deadline:
            raise server.refusal()
        with trio.move_on_at(inf if is_starting else deadline):
            await tool_servers.changed()
