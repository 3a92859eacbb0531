"""The config in force, restarts, and what servers write to stderr."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

import trio

from narya.api.host import bounded
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.model import Accepted, ConfigState, LogLine, Page
from narya.operations import GetConfig, ListLogLines, ReloadConfig, RestartToolServer
from narya.tools.diagnostics import pins_left_out, unmatched_globs


@handles(GetConfig)
async def get_config(services: Services, _: GetConfig) -> ConfigState:
    return ConfigState(
        path=str(services.host.home.config),
        diagnostics=bounded([*services.reloader.diagnostics, *_tool_diagnostics(services)]),
        error=services.reloader.error,
        store_error=services.events.refusal,
    )


@handles(ReloadConfig)
async def reload_config(services: Services, request: ReloadConfig) -> Accepted:
    if request.settle:
        await services.reloader.reload_when_saved()
    else:
        await services.reloader.reload()
    return Accepted(id="config")


@handles(RestartToolServer)
async def restart_tool_server(services: Services, request: RestartToolServer) -> Accepted:
    services.tool_servers.find(request.name).restart()
    return Accepted(id=request.name)


@handles(ListLogLines)
async def list_log_lines(services: Services, request: ListLogLines) -> Page[LogLine]:
    lines = _newest_first(services.tool_servers.find(request.name).representative.log.path)
    if after := read_cursor(request.cursor, tuple[int, int]):
        lines = dropwhile(lambda keyed: keyed[0] != after, lines)

    def take_page() -> Page[LogLine]:
        return page_of(((key, LogLine(text=text)) for key, text in lines if key != after), request.limit)

    return await trio.to_thread.run_sync(take_page)


def _tool_diagnostics(services: Services) -> Iterator[str]:
    pools = services.tool_servers.pools.values()
    for pool in pools:
        if pool.config.pin or pool.config.rules_for(with_imported=False):
            yield from unmatched_globs(
                pool.config, {tool for each in pool.servers for tool in each.snapshot.tools}
            )
    if any(pool.config.pin for pool in pools):
        yield from pins_left_out(services.catalogue())


def _newest_first(path: Path) -> Iterator[tuple[tuple[int, int], str]]:
    """A line's key is its file's inode and its number, which hold when the file is moved aside."""
    for file in (path, Path(f"{path}.1")):
        with suppress(FileNotFoundError, NotADirectoryError):
            inode, lines = file.stat().st_ino, file.read_bytes().splitlines()
            for number in reversed(range(len(lines))):
                yield (inode, number), lines[number].decode(errors="replace")
