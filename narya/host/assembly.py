"""One host, from its parts."""

import os
import resource
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from narya._util.late_imports import load
from narya._util.masking import Secrets
from narya._util.tasks import Tasks, ungrouped
from narya.api.services import Services
from narya.config.types import Config, HttpTarget
from narya.events.log import EventLog
from narya.gateway.bridge_socket import serve_bridge
from narya.gateway.gateway import Gateway
from narya.home.lock import HomeLock
from narya.home.logs import open_host_log
from narya.host.maintenance import watch_home, watch_store
from narya.host.reloading import Reloader, read_config, stamps_of
from narya.host.sessions import LateSessions
from narya.host.sockets import Listener
from narya.model import EventType
from narya.permissions.asks import Permissions
from narya.processes.reaper import open_reaper
from narya.store.opening import open_store
from narya.tools.call_path import ToolPath
from narya.tools.counts import CallCounts
from narya.tools.registry import Registry
from narya.tools.submissions import Submissions
from narya.toolservers.recorder import StatusRecorder
from narya.toolservers.servers import ToolServers
from narya.toolservers.signin.credentials import Credentials
from narya.toolservers.signin.sign_in import SignInContext
from narya.toolservers.supervision.context import HostContext
from narya.version import VERSION

if TYPE_CHECKING:
    from narya.packages.installed import Packages

# Each server takes four descriptors, and macOS allows no more than this.
_DESCRIPTORS = 10_240
_API_MODULE = "narya.host.http"
_FEW_SERVERS = 8


@asynccontextmanager
async def open_locked_host(
    lock: HomeLock, declared: Mapping[str, Any] | None, *, stderr_level: int, diagnostics: Sequence[str] = ()
) -> AsyncIterator[Services]:
    """Serve in a locked home, for as long as the lock is held. `declared` stands in for config.toml."""
    home = lock.home
    started_at, environment, secrets = trio.current_time(), dict(os.environ), Secrets()
    stamps = stamps_of(home)
    config, packages = await read_config(home, environment, secrets, declared)
    log = open_host_log(home, secrets, stderr_level)
    _raise_descriptor_limit()
    if not _may_start_before_api(config):
        await load(_API_MODULE)
    # A client takes the API's socket to mean that the host is ready, so it comes last and goes first.
    with (
        ungrouped(),
        open_store(home.store) as store,
        closing(Listener(home.bridge_socket)) as bridges,
        closing(Listener(home.socket)) as clients,
    ):
        log.info("Narya %s starts as pid %d in %s", VERSION, os.getpid(), home.path)
        for line in (*diagnostics, *config.diagnostics):
            log.warning("%s", line)
        events = await EventLog.load(store, config.retention, log)
        credentials, counts = await Credentials.load(store, events), await CallCounts.load(store, events)
        history = await StatusRecorder.load(store, events)

        # The log closes after the nursery, so that it saves what the tasks record as they end.
        async with (
            _recording_start_and_stop(events),
            open_reaper(log) as reaper,
            trio.open_nursery() as nursery,
        ):
            tasks = Tasks(nursery, log)
            context = HostContext(
                home=home,
                environment=environment,
                secrets=secrets,
                tasks=tasks,
                reaper=reaper,
                sign_ins=SignInContext(credentials, secrets, tasks),
            )
            tool_servers = ToolServers(config, context)
            tool_servers.listeners.append(history.on_change)
            permissions, registry = Permissions(store, events), Registry(config.budget)
            path = ToolPath(permissions, counts, events)
            submissions = Submissions(path, tool_servers, store, tasks)
            gateway = Gateway(path, tool_servers, registry, tasks)

            def on_reloaded(config: Config, packages: "Packages | None") -> None:
                tool_servers.reconfigure(config)
                registry.budget = config.budget
                events.retain(config.retention)
                gateway.changes.check_soon()
                sessions.reconfigure(config, packages)

            def notes() -> list[str]:
                return [*reloader.diagnostics, *filter(None, (reloader.error, events.refusal))]

            reloader = Reloader(context, events, declared, stamps, diagnostics, config, packages, on_reloaded)
            sessions = LateSessions(reloader, context, store, events, path, registry, tool_servers)
            services = Services(
                started_at=started_at,
                diagnostics=reloader.diagnostics,
                host=context,
                store=store,
                events=events,
                counts=counts,
                tool_servers=tool_servers,
                reloader=reloader,
                registry=registry,
                permissions=permissions,
                submissions=submissions,
                sessions=sessions.get,
                automation=sessions.automation,
                session_diagnostics=sessions.diagnostics,
            )
            for task in (
                events.keep_saved,
                submissions.keep_tidy,
                reloader.follow,
                sessions.take_up_work,
                partial(watch_store, store, events),
            ):
                tasks.keep_running(task)
            nursery.start_soon(watch_home, lock, (bridges, clients), log)
            bridges.serve(partial(serve_bridge, gateway, notes), tasks)
            try:
                api = (await load(_API_MODULE)).api_server(services, gateway)
                clients.serve(api.handle, tasks)
                yield services
            finally:
                log.info("Narya stops")
                # The servers go down because the host does, which one record says for all of them.
                tool_servers.listeners.clear()
                permissions.stop()
                submissions.stop()
                nursery.cancel_scope.cancel()


def _may_start_before_api(config: Config) -> bool:
    """A few stdio servers are ready sooner if they start while the API is imported.

    Many would take the CPU from that import, and a remote server's imports would queue ahead of it.
    """
    servers = config.servers.values()
    return len(servers) <= _FEW_SERVERS and not any(isinstance(each.target, HttpTarget) for each in servers)


@asynccontextmanager
async def _recording_start_and_stop(events: EventLog) -> AsyncIterator[None]:
    events.record(EventType.HOST_STARTED, {"version": VERSION, "pid": os.getpid()})
    try:
        yield
    finally:
        events.record(EventType.HOST_STOPPED, {"pid": os.getpid()})
        with trio.CancelScope(shield=True):
            await events.close()


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
