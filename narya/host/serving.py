"""A host inside somebody else's program, such as a test."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import trio

from narya.api.services import Services
from narya.home import Home, HomeLike
from narya.home.lock import lock_home
from narya.host.assembly import open_locked_host

if TYPE_CHECKING:
    from narya.client.asynchronous import AsyncClient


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
        await self._services.tool_servers.settled()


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
    one. It installs no signal handler, and several can share a process. If the home is deleted under it,
    the block is cancelled and NRY-1102 is raised.
    """
    with ExitStack() as stack:
        # The usual temporary folder on macOS is too long for a socket.
        place = Home(home or stack.enter_context(TemporaryDirectory(prefix="narya-", dir="/tmp")))
        lock = stack.enter_context(lock_home(place))
        from_the_block: Exception | None = None
        async with open_locked_host(lock, config, stderr_level=logging.WARNING) as services:
            try:
                yield Host(place, services)
            except Exception as error:
                # The error is raised outside our nurseries, which would wrap it or unwrap its group.
                from_the_block = error
    if from_the_block is not None:
        raise from_the_block
