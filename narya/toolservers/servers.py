"""Every declared server's pool of instances."""

from collections.abc import Callable, Iterable, Mapping
from shlex import quote

import trio
from attrs import evolve

from narya._util.tasks import contained
from narya.config.types import Config, ServerConfig
from narya.errors import NaryaError, Problem, unknown_server
from narya.model import Status
from narya.tools.caller import Caller
from narya.toolservers.instance import ToolServer
from narya.toolservers.pool import Pool
from narya.toolservers.supervision.context import HostContext
from narya.toolservers.supervision.snapshot import Snapshot


class ToolServers:
    def __init__(self, config: Config, host: HostContext) -> None:
        self.listeners: list[Callable[[Snapshot, Snapshot], None]] = []
        self.pools: dict[str, Pool] = {}
        self._host, self._log = host, host.tasks.log
        self._changed = trio.Event()
        self.reconfigure(config)

    @property
    def representatives(self) -> list[ToolServer]:
        return [pool.representative for pool in self.pools.values()]

    @property
    def instances(self) -> list[ToolServer]:
        return [server for pool in self.pools.values() for server in pool.servers]

    def reconfigure(self, config: Config) -> None:
        """Touch only the servers whose entries have changed, and let their calls end first."""
        earlier, self._switched_off = self.pools, config.switched_off
        self.has_scoped_servers = any(server.scope != "host" for server in config.servers.values())
        self.pools = {
            name: earlier.get(name) or Pool(server, self._host, self._on_change)
            for name, server in config.servers.items()
        }
        for name, pool in earlier.items():
            if name in config.servers:
                pool.reconfigure(config.servers[name])
            else:
                pool.close()
        self._announce()

    def declares(self, name: str) -> bool:
        return name in self.pools or name in self._switched_off

    def start_unlisted(self, config: ServerConfig, environment: Mapping[str, str]) -> Pool:
        """A pool that is not among `pools`, and is in no record of health. The caller must close it."""
        host = evolve(self._host, environment={**self._host.environment, **environment})
        return Pool(config, host, lambda _before, _after: self._announce())

    def find(self, name: str) -> Pool:
        if pool := self.pools.get(name):
            return pool
        raise self.not_found(name, self.pools)

    def resolve(self, caller: Caller, name: str) -> ToolServer:
        """The instance that serves this caller, which is started if need be."""
        pool = self.pools.get(name)
        if pool is None or not caller.may_use(pool.config):
            raise self.not_found(
                name, (name for name, each in self.pools.items() if caller.may_use(each.config))
            )
        return pool.acquire(caller)

    def not_found(self, name: str, known: Iterable[str]) -> NaryaError:
        if name not in self._switched_off:
            return unknown_server(name, known)
        message = f'"{name}" is switched off. A person can run `narya enable {quote(name)}`.'
        return NaryaError(Problem.UNKNOWN_SERVER, message)

    def release(self, user: Caller) -> None:
        for pool in self.pools.values():
            pool.release(user)

    async def changed(self) -> None:
        """Wait for any supervisor's next snapshot."""
        await self._changed.wait()

    async def settled(self) -> None:
        """Wait until no declared server is `connecting`."""
        while any(each.snapshot.status is Status.CONNECTING for each in self.representatives):
            await self.changed()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def _on_change(self, before: Snapshot, after: Snapshot) -> None:
        if (before.status, before.last_error) != (after.status, after.last_error):
            place = f" in {after.directory}" if after.directory else ""
            reason = f": {after.last_error}" if after.last_error else ""
            self._log.info('"%s"%s is %s%s', after.name, place, after.status, reason)
        self._announce()
        for listener in self.listeners:
            with contained(self._log, "reporting a server's change"):
                listener(before, after)
