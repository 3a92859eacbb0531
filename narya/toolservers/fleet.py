"""Every server's supervisor: the base instance of each declared one, and the extra ones that agents use."""

from collections.abc import Callable, Hashable, Mapping

import trio
from attrs import define, field

from narya.config.types import Remote, ServerConfig
from narya.errors import unknown_server
from narya.model import Status
from narya.tasks import Tasks, contained
from narya.toolservers.signin.window import SignIn
from narya.toolservers.snapshot import Snapshot
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.surroundings import Surroundings

_PAUSE_BEFORE_REPLACING = 1


@define
class _Extra:
    supervisor: Supervisor
    users: set[Hashable] = field(factory=set)


class Fleet:
    def __init__(self, servers: Mapping[str, ServerConfig], host: Surroundings, tasks: Tasks) -> None:
        self.listeners: list[Callable[[Snapshot, Snapshot], None]] = []
        self._host, self._tasks = host, tasks
        self._changed = trio.Event()
        self._extras: dict[str, dict[Hashable, _Extra]] = {}
        self.supervisors: dict[str, Supervisor] = {}
        self.reconfigure(servers)

    def reconfigure(self, servers: Mapping[str, ServerConfig]) -> None:
        """Touch only the servers whose entries have changed, and let their calls end first."""
        for name in self.supervisors.keys() - servers.keys():
            if sign_in := self.supervisors[name].sign_in:
                sign_in.stop()
            self._retire_extras(name)
            self.supervisors.pop(name).stop_after_calls()
        self.supervisors = {name: self._supervise(config) for name, config in servers.items()}
        self._changed.set()
        self._changed = trio.Event()

    def restart(self, name: str) -> None:
        for instance in (self.find(name), *self.extras_of(name)):
            instance.restart()

    def find(self, name: str) -> Supervisor:
        try:
            return self.supervisors[name]
        except KeyError:
            raise unknown_server(name, self.supervisors) from None

    def instance(self, base: Supervisor, user: Hashable, directory: str | None, *, start: bool) -> Supervisor:
        """The instance that serves `user`. Until it has been started, `base` stands in."""
        if base.config.scope == "host" or directory is None:
            return base
        extras = self._extras.setdefault(base.name, {})
        key = directory if base.config.scope == "directory" else user
        if key not in extras:
            if not start:
                return base
            supervisor = Supervisor(base.config, self._host, self._on_change, base.sign_in, directory)
            extras[key] = _Extra(self._start(supervisor))
        extras[key].users.add(user)
        return extras[key].supervisor

    def extras_of(self, name: str) -> list[Supervisor]:
        return [extra.supervisor for extra in self._extras.get(name, {}).values()]

    def leave(self, user: Hashable) -> None:
        """Stop the extra instances whose last user this is."""
        for extras in self._extras.values():
            for key, extra in list(extras.items()):
                extra.users.discard(user)
                if not extra.users:
                    extras.pop(key).supervisor.stop()

    async def changed(self) -> None:
        """Wait for any supervisor's next snapshot."""
        await self._changed.wait()

    async def settled(self) -> None:
        """Wait until no declared server is `connecting`."""
        while any(each.snapshot.status is Status.CONNECTING for each in self.supervisors.values()):
            await self.changed()

    def _supervise(self, config: ServerConfig) -> Supervisor:
        base = self.supervisors.get(config.name)
        if base and base.config == config:
            return base
        sign_in = self._sign_in_for(config, base.sign_in if base else None)
        if base is None:
            return self._start(Supervisor(config, self._host, self._on_change, sign_in))
        if config.scope != base.config.scope:
            self._retire_extras(config.name)
        for instance in (base, *self.extras_of(config.name)):
            instance.reconfigure(config, sign_in)
        return base

    def _sign_in_for(self, config: ServerConfig, current: SignIn | None) -> SignIn | None:
        remote = config.target if isinstance(config.target, Remote) else None
        if current and remote and current.is_for(remote.url, remote.oauth):
            current.timing = config.timing
            return current
        if current:
            current.stop()
        if remote is None or remote.oauth is None:
            return None
        sign_in = SignIn(config.name, remote.url, remote.oauth, config.timing, self._host)
        self._tasks.start_soon(sign_in.run)
        return sign_in

    def _retire_extras(self, name: str) -> None:
        for extra in self._extras.pop(name, {}).values():
            extra.supervisor.stop_after_calls()

    def _start(self, supervisor: Supervisor) -> Supervisor:
        self._tasks.start_soon(self._run, supervisor)
        return supervisor

    async def _run(self, supervisor: Supervisor) -> None:
        """A supervisor that cannot contain an error of its own is replaced."""
        name, sign_in = supervisor.name, supervisor.sign_in
        with contained(self._host.log, f'supervising "{name}"'):
            await supervisor.run()
            return
        await trio.sleep(_PAUSE_BEFORE_REPLACING)
        if self.supervisors.get(name) is supervisor:
            sign_in = self._sign_in_for(supervisor.config, supervisor.sign_in or sign_in)
            self.supervisors[name] = self._start(
                Supervisor(supervisor.config, self._host, self._on_change, sign_in)
            )
        for key, extra in list(self._extras.get(name, {}).items()):
            if extra.supervisor is supervisor:
                del self._extras[name][key]

    def _on_change(self, before: Snapshot, after: Snapshot) -> None:
        if (before.status, before.last_error) != (after.status, after.last_error):
            place = f" in {after.directory}" if after.directory else ""
            reason = f": {after.last_error}" if after.last_error else ""
            self._host.log.info('"%s"%s is %s%s', after.name, place, after.status, reason)
        self._changed.set()
        self._changed = trio.Event()
        for listener in self.listeners:
            with contained(self._host.log, "reporting a server's change"):
                listener(before, after)
