"""The handshake, the config, and the tool servers' restarts and logs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

import trio

from narya import operations
from narya._util.text import one_line
from narya.api.diagnostics import tool_diagnostics
from narya.api.openapi import describe_api
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.model.common import Accepted, JsonObject, Page
from narya.model.host import ConfigState, HostInfo, LogLine
from narya.version import VERSION

_MOST_DIAGNOSTICS = 64
_DIAGNOSTIC_LENGTH = 512


@handles
async def get_host(services: Services, _: operations.GetHost) -> HostInfo:
    return HostInfo(
        version=VERSION,
        uptime_seconds=int(trio.current_time() - services.started_at),
        mode="local",
        store_path=str(services.store.path),
        pid=os.getpid(),
        sign_ins=list(
            dict.fromkeys(filter(None, (each.snapshot.sign_in for each in services.tool_servers.instances)))
        ),
        diagnostics=_bounded(services.diagnostics),
    )


@handles
async def get_config(services: Services, _: operations.GetConfig) -> ConfigState:
    return ConfigState(
        path=str(services.host.home.config),
        diagnostics=_bounded(
            [*services.reloader.diagnostics, *tool_diagnostics(services), *services.session_diagnostics]
        ),
        error=services.reloader.error,
        store_error=services.events.refusal,
    )


@handles
async def reload_config(services: Services, request: operations.ReloadConfig) -> Accepted:
    if request.settle:
        await services.reloader.reload_when_saved()
    else:
        await services.reloader.reload()
    return Accepted(id="config")


@handles
async def restart_tool_server(services: Services, request: operations.RestartToolServer) -> Accepted:
    services.tool_servers.find(request.name).restart()
    return Accepted(id=request.name)


@handles
async def list_log_lines(services: Services, request: operations.ListLogLines) -> Page[LogLine]:
    lines = _newest_first(services.tool_servers.find(request.name).representative.log.path)
    if after := read_cursor(request.cursor, tuple[int, int]):
        lines = dropwhile(lambda keyed: keyed[0] != after, lines)

    def take_page() -> Page[LogLine]:
        return page_of(((key, LogLine(text=text)) for key, text in lines if key != after), request.limit)

    return await trio.to_thread.run_sync(take_page)


@handles
async def get_openapi(services: Services, _: operations.GetOpenApi) -> JsonObject:
    return JsonObject(describe_api())


def _bounded(diagnostics: Sequence[str]) -> list[str]:
    shown = list(diagnostics)
    if len(shown) > _MOST_DIAGNOSTICS:
        kept = _MOST_DIAGNOSTICS - 1
        shown[kept:] = [f"{len(shown) - kept:,} more diagnostics are in the host's log"]
    return [one_line(line, _DIAGNOSTIC_LENGTH) for line in shown]


def _newest_first(path: Path) -> Iterator[tuple[tuple[int, int], str]]:
    """A line's key is its file's inode and its number, which stay the same when the log is rotated."""
    for file in (path, Path(f"{path}.1")):
        with suppress(FileNotFoundError, NotADirectoryError):
            inode, lines = file.stat().st_ino, file.read_bytes().splitlines()
            for number in reversed(range(len(lines))):
                yield (inode, number), lines[number].decode(errors="replace")
