"""Following config.toml, .env and the installed packages as they change."""

import stat
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio
from attrs import evolve

from narya._util.late_imports import load
from narya._util.masking import Secrets
from narya._util.text import one_line
from narya.config.loading import HALF_SAVED_WAIT, load_config, read_text
from narya.config.types import Config
from narya.errors import NaryaError, Problem
from narya.events.log import EventLog
from narya.home import Home
from narya.host.packages import PACKAGES_MODULE, package_names, record_changes, unclaimed, watched_paths
from narya.model import EventType
from narya.toolservers.supervision.context import HostContext

if TYPE_CHECKING:
    from narya.packages.installed import Packages

_POLL = 0.5
_ERROR_LENGTH = 1000
_STILL_IN_FORCE = ". The config from before that edit stays in force."

_Stamp = tuple[int, int, int, int] | None


class Reloader:
    def __init__(
        self,
        host: HostContext,
        events: EventLog,
        declared: Mapping[str, Any] | None,
        stamps: Sequence[_Stamp],
        lasting_diagnostics: Sequence[str],
        config: Config,
        packages: "Packages | None",
        on_reloaded: Callable[[Config, "Packages | None"], None],
    ) -> None:
        """`stamps` are from before `config` was read. `lasting_diagnostics` are not about the config."""
        self.error: str | None = None
        self._host, self._events, self._declared, self._on_reloaded = host, events, declared, on_reloaded
        self._stamps, self._lasting, self.config = list(stamps), lasting_diagnostics, config
        self.packages = packages
        self._reloading = trio.Lock()

    @property
    def diagnostics(self) -> list[str]:
        return [self._host.secrets.mask(line) for line in (*self._lasting, *self.config.diagnostics)]

    async def follow(self) -> None:
        while True:
            await trio.sleep(_POLL)
            if await self._settle(_POLL):
                await self.reload()

    async def reload_when_saved(self) -> None:
        """Reload at once, unless a file looks half-saved."""
        await self._settle(0)
        await self.reload()

    async def catch_up(self) -> None:
        """Reload if a file has changed, without waiting for the next look."""
        if await self._settle(0):
            await self.reload()

    async def check(self) -> None:
        """Raises NRY-1035. A rule that was just saved must bind the next turn, or else stop it."""
        await self.catch_up()
        if self.error:
            raise NaryaError(
                Problem.SETTINGS_UNUSABLE, f"No turn runs until the config is mended: {self.error}"
            )

    async def _settle(self, quiet: float) -> bool:
        """Wait until the files have been still for `quiet` seconds. False if they have been read already."""
        seen, still = stamps_of(self._host.home), 0.0
        while seen != self._stamps and still < (HALF_SAVED_WAIT if self._looks_half_saved() else quiet):
            await trio.sleep(_POLL)
            now = stamps_of(self._host.home)
            seen, still = now, still + _POLL if now == seen else 0
        return seen != self._stamps

    def _looks_half_saved(self) -> bool:
        """An editor empties a file and then writes it. A partial config may be valid, but lack its rules."""
        return any(_is_cut_short(path, text) for path, text in self.config.sources.items())

    async def reload(self) -> None:
        """A config that cannot be read leaves the running one in force."""
        host = self._host
        async with self._reloading:
            stamps = stamps_of(host.home)
            try:
                config, packages = await read_config(
                    host.home, host.environment, host.secrets, self._declared
                )
            except NaryaError as error:
                self._stamps = stamps
                self._reject(error)
            else:
                self._stamps = stamps
                self._apply(config, packages)

    def _reject(self, error: NaryaError) -> None:
        self.error = one_line(self._host.secrets.mask(error.message.rstrip(".")), _ERROR_LENGTH)
        self.error += _STILL_IN_FORCE
        self._host.tasks.log.error("%s", self.error)
        self._events.record(EventType.CONFIG_REJECTED, {"reason": self.error})

    def _apply(self, config: Config, packages: "Packages | None") -> None:
        before, log = self.config.servers, self._host.tasks.log
        has_changed = config != self.config or packages != self.packages or self.error
        record_changes(self._events, self.packages, packages)
        self.config, self.packages, self.error = config, packages, None
        if not has_changed:
            return
        changes = {
            "added": [name for name in config.servers if name not in before],
            "removed": [name for name in before if name not in config.servers],
            "changed": [
                name for name, server in config.servers.items() if before.get(name, server) != server
            ],
        }
        summary = "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)
        log.info("The config was reloaded: %s.", summary or "no server changed")
        for line in config.diagnostics:
            log.warning("%s", line)
        self._events.record(EventType.CONFIG_RELOADED, changes)
        self._on_reloaded(config, packages)


async def read_config(
    home: Home, environment: Mapping[str, str], secrets: Secrets, declared: Mapping[str, Any] | None
) -> tuple[Config, "Packages | None"]:
    """Read in a thread, so that a long file, or a pipe that nobody writes to, blocks no call or stop."""
    found = Secrets()  # `Secrets` is not thread-safe, so the thread fills one of its own.
    names = package_names(home)
    reader: type[Packages] | None = (await load(PACKAGES_MODULE)).Packages if names else None

    def read() -> tuple[Config, "Packages | None"]:
        packages = reader.read(home, names) if reader else None
        servers = packages.servers(home, declared) if packages else None
        config = load_config(home, environment, found, declared, servers.by_package if servers else None)
        mistakes = packages.diagnostics(config.extensions) if packages else unclaimed(config.extensions)
        mistakes += servers.diagnostics if servers else []
        return evolve(config, diagnostics=(*config.diagnostics, *mistakes)), packages

    try:
        # Each read has its own limiter, so that abandoned reads cannot use up trio's shared threads.
        return await trio.to_thread.run_sync(read, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
    finally:
        secrets.add_all(found)


def _is_cut_short(path: Path, before: str) -> bool:
    try:
        now = before if path.is_fifo() else read_text(path)
    except (NaryaError, OSError):
        now = ""
    return now != before and before.startswith(now)


def stamps_of(home: Home) -> list[_Stamp]:
    return [_stamp(path) for path in (home.config, home.variables, *watched_paths(home))]


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        # A password manager may serve .env as a pipe, whose times move each time that it is read.
        return 0, status.st_ino, 0, 0
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
