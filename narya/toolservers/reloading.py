"""Following config.toml and .env as they change."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import trio

from narya.config.loading import load_config
from narya.config.types import Config
from narya.errors import NaryaError
from narya.events import EventLog
from narya.home import Home
from narya.model import EventType
from narya.text import one_line
from narya.toolservers.fleet import Fleet
from narya.toolservers.surroundings import Surroundings

_POLL = 0.5
# An editor often empties or removes a file before it writes, and an empty config is a valid one.
_POLLS_TO_BELIEVE_AN_EMPTY_FILE = 6
_ERROR_LENGTH = 1000
_STILL_IN_FORCE = ". The config from before that edit stays in force."

_Stamp = tuple[int, int, int, int] | None


class Reloader:
    def __init__(
        self,
        host: Surroundings,
        fleet: Fleet,
        events: EventLog,
        declared: Mapping[str, Any] | None,
        stamps: Sequence[_Stamp],
        lasting_diagnostics: Sequence[str],
        config: Config,
    ) -> None:
        """`stamps` are from before `config` was read. `lasting_diagnostics` are not about the config."""
        self.listeners: list[Callable[[Config], None]] = []
        self.error: str | None = None
        self._host, self._fleet, self._events, self._declared = host, fleet, events, declared
        self._stamps, self._lasting, self._config = list(stamps), lasting_diagnostics, config

    @property
    def diagnostics(self) -> list[str]:
        return [self._host.secrets.mask(line) for line in (*self._lasting, *self._config.diagnostics)]

    @property
    def complaints(self) -> list[str]:
        return self.diagnostics + ([self.error] if self.error else [])

    async def follow(self) -> None:
        seen, polls_unchanged = self._stamps, 0
        while True:
            await trio.sleep(_POLL)
            now = stamps_of(self._host.home)
            seen, polls_unchanged = now, polls_unchanged + 1 if now == seen else 0
            emptied = any(_size(old) and not _size(new) for old, new in zip(self._stamps, now, strict=True))
            if now != self._stamps and polls_unchanged >= (_POLLS_TO_BELIEVE_AN_EMPTY_FILE if emptied else 1):
                self.reload()

    def reload(self) -> None:
        """A config that cannot be read leaves the running one in force."""
        host = self._host
        self._stamps = stamps_of(host.home)
        try:
            config = load_config(host.home, host.environment, host.secrets, self._declared)
        except NaryaError as error:
            self.error = (
                one_line(host.secrets.mask(error.message.rstrip(".")), _ERROR_LENGTH) + _STILL_IN_FORCE
            )
            host.log.error("%s", self.error)
            self._events.record(EventType.CONFIG_REJECTED, {"reason": self.error})
            return
        if config == self._config and self.error is None:
            return
        before, self._config, self.error = self._config.servers, config, None
        changes = {
            "added": [name for name in config.servers if name not in before],
            "removed": [name for name in before if name not in config.servers],
            "changed": [
                name for name, server in config.servers.items() if before.get(name, server) != server
            ],
        }
        host.log.info("The config was reloaded: %s", changes)
        for line in config.diagnostics:
            host.log.warning("%s", line)
        self._events.record(EventType.CONFIG_RELOADED, changes)
        self._fleet.reconfigure(config.servers)
        for listener in self.listeners:
            listener(config)


def stamps_of(home: Home) -> list[_Stamp]:
    return [_stamp(home.config), _stamp(home.variables)]


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _size(stamp: _Stamp) -> int:
    return stamp[0] if stamp else 0
