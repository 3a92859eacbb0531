"""One host, from its parts."""

import os
import resource
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from typing import Any

import trio

from narya.api.services import Services
from narya.calls.counts import CallCounts
from narya.calls.path import CallPath
from narya.calls.submissions import Submissions
from narya.catalogue.registry import Registry
from narya.claim import Claim
from narya.config.types import Config, Remote
from narya.events import EventLog
from narya.gateway.bridge_socket import serve_bridge
from narya.gateway.gateway import Gateway
from narya.host.sockets import Listener
from narya.host.upkeep import keep_home, keep_store
from narya.late_imports import load
from narya.logs import open_host_log
from narya.masking import Secrets
from narya.model import EventType
from narya.permissions import Permissions
from narya.store.credentials import Credentials
from narya.store.opening import open_store
from narya.tasks import Tasks, ungrouped
from narya.toolservers.fleet import Fleet
from narya.toolservers.history import History
from narya.toolservers.reaper import open_reaper
from narya.toolservers.reloading import Reloader, read_config, stamps_of
from narya.toolservers.signin.redirects import Redirects
from narya.toolservers.surroundings import Surroundings
from narya.version import VERSION

# Each server takes four descriptors, and macOS allows no more than this.
_DESCRIPTORS = 10_240
_API_MODULE = "narya.host.http"
_FEW_SERVERS = 8


@asynccontextmanager
async def open_claimed_host(
    claim: Claim, declared: Mapping[str, Any] | None, *, stderr_level: int, diagnostics: Sequence[str] = ()
) -> AsyncIterator[Services]:
    """Serve in a claimed home, for as long as the claim holds. `declared` stands in for config.toml."""
    home = claim.home
    started_at, environment, secrets = trio.current_time(), dict(os.environ), Secrets()
    stamps = stamps_of(home)
    config = await read_config(home, environment, secrets, declared)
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
        credentials, counts = await Credentials.load(store), await CallCounts.load(store, events)
        history = await History.load(store, events)
        events.record(EventType.HOST_STARTED, {"version": VERSION, "pid": os.getpid()})

        # What ends as the host stops is saved once every task has ended.
        async with (
            _shielded_exits() as last_saves,
            open_reaper(log) as reaper,
            trio.open_nursery() as nursery,
        ):
            last_saves.push_async_callback(events.close)
            last_saves.callback(events.record, EventType.HOST_STOPPED, {"pid": os.getpid()})
            tasks = Tasks(nursery, log)
            surroundings = Surroundings(
                home=home,
                environment=environment,
                secrets=secrets,
                log=log,
                reaper=reaper,
                credentials=credentials,
                redirects=Redirects(credentials, tasks),
            )
            fleet = Fleet(config, surroundings, tasks)
            fleet.listeners.append(history.on_change)
            permissions = Permissions(events, tasks)
            path, registry = CallPath(fleet, permissions, counts, events, log), Registry(fleet, config.budget)
            submissions = Submissions(path, store)
            last_saves.push_async_callback(submissions.save_ended)
            gateway = Gateway(path, registry, tasks)
            reloader = Reloader(surroundings, fleet, events, declared, stamps, diagnostics, config)

            def on_reloaded(config: Config) -> None:
                registry.budget = config.budget
                events.retain(config.retention)
                gateway.changes.check_soon()

            reloader.listeners.append(on_reloaded)
            services = Services(
                started_at=started_at,
                diagnostics=reloader.diagnostics,
                host=surroundings,
                store=store,
                events=events,
                counts=counts,
                fleet=fleet,
                reloader=reloader,
                registry=registry,
                permissions=permissions,
                submissions=submissions,
            )
            for task in (events.keep_saved, credentials.keep_saved, submissions.keep_saved, reloader.follow):
                tasks.keep_running(task)
            tasks.keep_running(partial(keep_store, store, events))
            nursery.start_soon(keep_home, claim, (bridges, clients), log)
            bridges.serve(partial(serve_bridge, gateway, reloader), tasks)
            try:
                api = (await load(_API_MODULE)).api_server(services, gateway)
                clients.serve(api.handle, tasks)
                yield services
            finally:
                log.info("Narya stops")
                # The servers go down because the host does, which one record says for all of them.
                fleet.listeners.clear()
                nursery.cancel_scope.cancel()


def _may_start_before_api(config: Config) -> bool:
    """A few children can start while the API loads.

    Many would starve it of CPU, and keep every client waiting. So would a remote server, which loads the SDK.
    """
    servers = config.servers.values()
    return len(servers) <= _FEW_SERVERS and not any(isinstance(each.target, Remote) for each in servers)


@asynccontextmanager
async def _shielded_exits() -> AsyncIterator[AsyncExitStack]:
    exits = AsyncExitStack()
    try:
        yield exits
    finally:
        with trio.CancelScope(shield=True):
            await exits.aclose()


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
