"""One host, from its parts."""

import logging
import os
import resource
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import cached_property, partial
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import trio

from narya.api.app import create_app
from narya.api.mcp import McpRoutes
from narya.api.services import Services
from narya.calls.path import CallPath
from narya.calls.submissions import Submissions
from narya.catalogue.registry import Registry
from narya.claim import claim_home
from narya.config.loading import load_config
from narya.gateway.bridge_socket import serve_bridge
from narya.gateway.gateway import Gateway
from narya.home import Home, HomeLike
from narya.host.sockets import listening, serve_connections
from narya.logs import open_host_log
from narya.masking import Secrets
from narya.store.counts import CallCounts
from narya.store.credentials import Credentials
from narya.store.database import open_store
from narya.toolservers.fleet import Fleet
from narya.toolservers.reaper import open_reaper
from narya.toolservers.signin.redirects import Redirects
from narya.toolservers.surroundings import Surroundings
from narya.version import VERSION
from narya.wire.http_server import HttpServer

if TYPE_CHECKING:
    from narya.client.asynchronous import AsyncClient

# Each server takes four descriptors, and macOS allows no more than this.
_DESCRIPTORS = 10_240


class Host:
    """A host that is serving."""

    def __init__(self, home: Home, services: Services) -> None:
        self.home = home
        self._services = services

    @cached_property
    def client(self) -> "AsyncClient":
        from narya.client.asynchronous import AsyncClient

        return AsyncClient(self.home)

    async def ready(self) -> None:
        """Wait until no server is still `connecting`."""
        await self._services.fleet.settled()


async def serve(
    home: HomeLike | None = None,
    config: Mapping[str, Any] | None = None,
    *,
    task_status: trio.TaskStatus[Host] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Run a host until cancelled. `nursery.start` returns it as soon as its socket answers."""
    async with open_host(home, config) as host:
        task_status.started(host)
        await trio.sleep_forever()


@asynccontextmanager
async def open_host(
    home: HomeLike | None = None, config: Mapping[str, Any] | None = None
) -> AsyncIterator[Host]:
    """Run a host for the length of a block. Its servers are gone when the block has ended.

    `config` has the shape of config.toml, and stands in for it. With no `home`, the host gets a temporary
    one. It installs no signal handler, and several can share a process.
    """
    with ExitStack() as stack:
        # The usual temporary folder on macOS is too long for a socket.
        place = Home(home or stack.enter_context(TemporaryDirectory(prefix="narya-", dir="/tmp")))
        stack.enter_context(claim_home(place))
        async with open_claimed_host(place, config, stderr_level=logging.WARNING) as host:
            yield host


@asynccontextmanager
async def open_claimed_host(
    home: Home, declared: Mapping[str, Any] | None, *, stderr_level: int, diagnostics: Sequence[str] = ()
) -> AsyncIterator[Host]:
    started_at, environment, secrets = trio.current_time(), dict(os.environ), Secrets()
    config = load_config(home, environment, secrets, declared)
    log = open_host_log(home, secrets, stderr_level)
    diagnostics = [secrets.mask(line) for line in (*diagnostics, *config.diagnostics)]
    _raise_descriptor_limit()
    from_the_block: Exception | None = None
    # A client takes the API's socket to mean that the host is ready, so it comes last and goes first.
    with (
        _ungrouped(),
        open_store(home.store) as store,
        listening(home.bridge_socket) as bridges,
        listening(home.socket) as listener,
    ):
        log.info("Narya %s starts as pid %d in %s", VERSION, os.getpid(), home.path)
        for line in diagnostics:
            log.warning("%s", line)
        async with open_reaper() as reaper, trio.open_nursery() as nursery:
            credentials = await Credentials.load(store)
            surroundings = Surroundings(
                home=home,
                environment=environment,
                secrets=secrets,
                log=log,
                reaper=reaper,
                credentials=credentials,
                redirects=Redirects(credentials, log, nursery),
            )
            counts = await CallCounts.load(store)
            fleet = Fleet(config.servers, surroundings, nursery)
            path, registry = CallPath(fleet, counts), Registry(fleet, config.budget)
            gateway = Gateway(path, registry, log, nursery)
            services = Services(
                started_at=started_at,
                diagnostics=diagnostics,
                host=surroundings,
                store=store,
                counts=counts,
                fleet=fleet,
                registry=registry,
                submissions=Submissions(path, store, secrets),
            )
            for task in (
                counts.keep_saved,
                credentials.keep_saved,
                services.submissions.keep_saved,
            ):
                nursery.start_soon(task)
            nursery.start_soon(
                serve_connections,
                listener,
                HttpServer(McpRoutes(gateway, create_app(services)), log).handle,
                log,
            )
            nursery.start_soon(serve_connections, bridges, partial(serve_bridge, gateway, diagnostics), log)
            try:
                yield Host(home, services)
            except Exception as error:
                # Carried past our nurseries, so that even a group of the caller's own arrives as it was.
                from_the_block = error
            finally:
                log.info("Narya stops")
                nursery.cancel_scope.cancel()
    if from_the_block is not None:
        raise from_the_block


@contextmanager
def _ungrouped() -> Iterator[None]:
    """A lone error or interruption reaches the caller as it was raised, not wrapped by our nurseries."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
