"""What the handlers work with, and how each is tied to its operation."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from attrs import frozen

from narya.calls.counts import CallCounts
from narya.calls.submissions import Submissions
from narya.catalogue.registry import Registry
from narya.events import EventLog
from narya.operations import Operation
from narya.permissions import Permissions
from narya.store.database import Store
from narya.toolservers.fleet import Fleet
from narya.toolservers.reloading import Reloader
from narya.toolservers.surroundings import Surroundings


@frozen(kw_only=True)
class Services:
    # On trio's clock.
    started_at: float
    diagnostics: Sequence[str]
    host: Surroundings
    store: Store
    events: EventLog
    counts: CallCounts
    permissions: Permissions
    fleet: Fleet
    reloader: Reloader
    registry: Registry
    submissions: Submissions


Handler = Callable[[Services, Any], Awaitable[Any]]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[type[Operation[Any]], Handler] = {}


def handles(operation: type[Operation[Any]]) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS[operation] = handler
        return handler

    return register
