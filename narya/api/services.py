"""What the handlers work with, and how each is tied to its operation."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from attrs import frozen

from narya.config.types import Config
from narya.events.log import EventLog
from narya.operations import Operation
from narya.permissions.asks import Permissions
from narya.store.database import Store
from narya.tools.catalogue import Catalogue
from narya.tools.counts import CallCounts
from narya.tools.registry import Registry
from narya.tools.submissions import Submissions
from narya.toolservers.servers import ToolServers
from narya.toolservers.supervision.context import HostContext

if TYPE_CHECKING:
    from narya.automation.automation import Automation
    from narya.packages.installed import Packages
    from narya.sessions.sessions import Sessions


class Reloader(Protocol):
    """Applies changes to the config, and knows what is wrong with it."""

    config: Config
    packages: "Packages | None"
    error: str | None

    @property
    def diagnostics(self) -> list[str]: ...

    async def catch_up(self) -> None: ...

    async def check(self) -> None: ...

    async def reload(self) -> None: ...

    async def reload_when_saved(self) -> None: ...


@frozen(kw_only=True)
class Services:
    # When the host started, on trio's clock.
    started_at: float
    diagnostics: Sequence[str]
    host: HostContext
    store: Store
    events: EventLog
    counts: CallCounts
    permissions: Permissions
    tool_servers: ToolServers
    reloader: Reloader
    registry: Registry
    submissions: Submissions
    sessions: Callable[[], Awaitable["Sessions"]]
    automation: Callable[[], Awaitable["Automation"]]
    session_diagnostics: Sequence[str]

    async def sessions_with_latest_config(self) -> "Sessions":
        await self.reloader.check()
        return await self.sessions()

    def catalogue(self) -> Catalogue:
        """The catalogue of each server's representative instance, which is the one that health reports."""
        return self.registry.catalogue(self.registry.entries(self.tool_servers.representatives))


Handler = Callable[[Services, Any], Awaitable[Any]]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[type[Operation[Any]], Handler] = {}


def handles(handler: H) -> H:
    """Register a handler for the operation that is the type of its second parameter."""
    _, operation, _ = handler.__annotations__.values()
    HANDLERS[operation] = handler
    return handler
