"""What the handlers work with, and how each is tied to its operation."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, TypeVar

from attrs import frozen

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


class Reloader(Protocol):
    """What follows the config as it changes."""

    error: str | None

    @property
    def diagnostics(self) -> list[str]: ...

    async def reload(self) -> None: ...

    async def reload_when_saved(self) -> None: ...


@frozen(kw_only=True)
class Services:
    # On trio's clock.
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

    def catalogue(self) -> Catalogue:
        """That of the instances that health describes."""
        return self.registry.catalogue(self.registry.entries(self.tool_servers.representatives))


Handler = Callable[[Services, Any], Awaitable[Any]]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[type[Operation[Any]], Handler] = {}


def handles(operation: type[Operation[Any]]) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS[operation] = handler
        return handler

    return register
