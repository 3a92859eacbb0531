"""The handshake, the config, and the health and upkeep of the tool servers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import dropwhile
from pathlib import Path
from typing import Any

import trio

from narya import operations
from narya._util.pacing import map_in_turns
from narya._util.text import one_line, printable
from narya.api.diagnostics import tool_diagnostics
from narya.api.openapi import describe_api
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.model.common import Accepted, JsonObject, Page
from narya.model.host import ConfigState, HostInfo, LogLine, Status, ToolServerDetail, ToolServerHealth
from narya.processes.children import resident_bytes
from narya.tools.catalogue import Catalogue
from narya.toolservers.pool import Pool
from narya.toolservers.supervision.sweep import ProbeResult, sweep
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
async def list_tool_servers(services: Services, _: operations.ListToolServers) -> list[ToolServerHealth]:
    readings = await _sweep(list(services.tool_servers.pools.values()))
    catalogue = services.catalogue()
    return await map_in_turns(lambda each: ToolServerHealth(**_health(services, catalogue, each)), readings)


@handles
async def get_tool_server(services: Services, request: operations.GetToolServer) -> ToolServerDetail:
    (reading,) = await _sweep([services.tool_servers.find(request.name)])
    snapshot, next_retry_at = reading.snapshot, None
    if snapshot.retry_at is not None:
        next_retry_at = datetime.now(UTC) + timedelta(seconds=max(snapshot.retry_at - trio.current_time(), 0))
    return ToolServerDetail(
        **_health(services, services.catalogue(), reading),
        directory=snapshot.directory,
        transport=snapshot.transport,
        revision=snapshot.revision,
        pid=snapshot.pid,
        memory_bytes=snapshot.pid and await trio.to_thread.run_sync(resident_bytes, snapshot.pid),
        next_retry_at=next_retry_at,
    )


@handles
async def get_config(services: Services, _: operations.GetConfig) -> ConfigState:
    return ConfigState(
        path=str(services.host.home.config),
        diagnostics=_bounded([*services.reloader.diagnostics, *tool_diagnostics(services)]),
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


async def _sweep(pools: Sequence[Pool]) -> list[ProbeResult]:
    """Probe every instance, and return the result of each server's representative instance."""
    began = [pool.representative for pool in pools]
    instances = [each for pool in pools for each in pool.servers]
    readings = dict(zip(instances, await sweep(instances), strict=True))
    # A server may be removed, or its instance replaced, during the sweep.
    now = [pool.representative if pool.servers else None for pool in pools]
    return [readings[last if last in readings else first] for first, last in zip(began, now, strict=True)]


def _health(services: Services, catalogue: Catalogue, reading: ProbeResult) -> dict[str, Any]:
    snapshot = reading.snapshot
    connected = snapshot.status is Status.CONNECTED
    sign_in = snapshot.sign_in if snapshot.status is Status.WAITING_FOR_SIGN_IN else None
    return {
        "name": snapshot.name,
        "status": snapshot.status,
        "since": snapshot.since,
        "tools": catalogue.tools_of(snapshot.name) if connected else 0,
        "attempts": snapshot.attempts,
        "calls": services.counts[snapshot.name],
        "catalogue_bytes": catalogue.size_of(snapshot.name) if connected else 0,
        "ping_ms": reading.ping_ms,
        "last_error": _last_error(reading),
        "sign_in_url": sign_in.url if sign_in else None,
        "sign_in_expires_at": sign_in.expires_at if sign_in else None,
    }


def _last_error(reading: ProbeResult) -> str | None:
    snapshot = reading.snapshot
    if snapshot.last_error and reading.ping_ms is None:
        return snapshot.last_error + (printable(f" (in {snapshot.directory})") if snapshot.directory else "")
    if snapshot.restart_waits_for:
        call = one_line(snapshot.restart_waits_for, 100)
        return f'new calls wait: it restarts with its new config when a call to "{call}" has ended'
    return None
