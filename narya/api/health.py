"""The live health of the tool servers."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import trio

from narya import operations
from narya._util.pacing import map_in_turns
from narya._util.text import one_line, printable
from narya.api.services import Services, handles
from narya.model.host import Status, ToolServerDetail, ToolServerHealth
from narya.processes.children import resident_bytes
from narya.tools.catalogue import Catalogue
from narya.toolservers.pool import Pool
from narya.toolservers.supervision.sweep import ProbeResult, sweep


@handles
async def list_tool_servers(services: Services, _: operations.ListToolServers) -> list[ToolServerHealth]:
    readings = await _probe_pools(list(services.tool_servers.pools.values()))
    catalogue = services.catalogue()
    return await map_in_turns(lambda each: ToolServerHealth(**_health(services, catalogue, each)), readings)


@handles
async def get_tool_server(services: Services, request: operations.GetToolServer) -> ToolServerDetail:
    (reading,) = await _probe_pools([services.tool_servers.find(request.name)])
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


async def _probe_pools(pools: Sequence[Pool]) -> list[ProbeResult]:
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
    pool = services.tool_servers.pools.get(snapshot.name)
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
        "package": pool.config.package if pool else None,
    }


def _last_error(reading: ProbeResult) -> str | None:
    snapshot = reading.snapshot
    if snapshot.last_error and reading.ping_ms is None:
        return snapshot.last_error + (printable(f" (in {snapshot.directory})") if snapshot.directory else "")
    if snapshot.restart_waits_for:
        call = one_line(snapshot.restart_waits_for, 100)
        return f'new calls wait: it restarts with its new config when a call to "{call}" has ended'
    return None
