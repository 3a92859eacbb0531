"""Loading the code that runs conversations only when it is needed, so that other hosts stay small."""

from typing import TYPE_CHECKING

import trio

from narya._util.late_imports import load
from narya.config.types import Config
from narya.events.log import EventLog
from narya.host.reloading import Reloader
from narya.store.database import Store
from narya.store.sessions import has_work_to_take_up
from narya.tools.call_path import ToolPath
from narya.tools.registry import Registry
from narya.toolservers.servers import ToolServers
from narya.toolservers.supervision.context import HostContext

if TYPE_CHECKING:
    from narya.automation.automation import Automation
    from narya.packages.installed import Packages
    from narya.sessions.sessions import Sessions


class LateSessions:
    def __init__(
        self,
        reloader: Reloader,
        host: HostContext,
        store: Store,
        events: EventLog,
        path: ToolPath,
        registry: Registry,
        tool_servers: ToolServers,
    ) -> None:
        self._reloader, self._host, self._store, self._events = reloader, host, store, events
        self._path, self._registry, self._tool_servers = path, registry, tool_servers
        self.diagnostics: list[str] = []
        self._automation: Automation | None = None
        self._has_started, self._loading = False, trio.Lock()

    def reconfigure(self, config: Config, packages: "Packages | None") -> None:
        if self._automation:
            self._automation.sessions.reconfigure(config, packages)

    async def take_up_work(self) -> None:
        if await self._store.read(has_work_to_take_up):
            await self.automation()

    async def get(self) -> "Sessions":
        return (await self.automation()).sessions

    async def automation(self) -> "Automation":
        if not (self._automation and self._has_started):
            async with self._loading:
                module = await load("narya.automation.automation")
                self._automation = self._automation or module.Automation(self._assemble())
                if not self._has_started:
                    await self._automation.start()
                    self._has_started = True
        return self._automation

    def _assemble(self) -> "Sessions":
        from narya.ladder.loading import Ladders
        from narya.providers.registry import Providers
        from narya.sessions.context import SessionContext
        from narya.sessions.journal import Journal
        from narya.sessions.sessions import Sessions
        from narya.workspace.checkpoints import Checkpoints
        from narya.workspace.shell import Sandboxes
        from narya.workspace.worktrees import Worktrees

        host, reloader = self._host, self._reloader
        context = SessionContext(
            home=host.home,
            environment=host.environment,
            tasks=host.tasks,
            reaper=host.reaper,
            journal=Journal(self._store, self._events),
            providers=Providers(host.environment, host.secrets),
            path=self._path,
            registry=self._registry,
            tool_servers=self._tool_servers,
            sandboxes=Sandboxes(host.home, host.reaper),
            checkpoints=Checkpoints(host.home, host.reaper),
            worktrees=Worktrees(host.home, host.reaper),
            ladders=Ladders(host.home, self._store, self._events, host.environment),
            diagnostics=self.diagnostics,
            check_config=reloader.check,
            settings=reloader.config.sessions,
        )
        sessions = Sessions(context)
        sessions.reconfigure(reloader.config, reloader.packages)
        host.tasks.keep_running(sessions.keep_tidy)
        host.tasks.keep_running(sessions.keep_pruned)
        return sessions
