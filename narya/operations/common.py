"""How an operation is declared."""

from collections.abc import Callable
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    ForwardRef,
    Generic,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
)

from attrs import evolve, frozen
from msgspec import Meta

from narya import model
from narya.errors import Problem
from narya.model.common import Page, described, optional

R = TypeVar("R")
C = TypeVar("C", bound="type[Operation[Any]]")

VERSION_HEADER = "Narya-Version"
LAST_EVENT_HEADER = "Last-Event-ID"

LONGEST_WAIT = 600
Wait = Annotated[float, Meta(ge=0, le=LONGEST_WAIT)]
Directory = Annotated[str, Meta(pattern="^/[^\\x00]*$", max_length=4096)]
DIRECTORY = "Where the caller works, as an absolute path. It chooses among the instances of a server."
ENVIRONMENT = "The caller's environment variables, for such an instance. They are not stored."


class Operation(Generic[R]):
    """A request that is answered with an `R`."""

    http_method: ClassVar[str]
    path: ClassVar[str]
    has_body: ClassVar[bool]
    http_status: ClassVar[int]
    problems: ClassVar[tuple[Problem, ...]]
    __attrs_attrs__: ClassVar[Any]

    @classmethod
    def returns(cls) -> Any:
        """The answer's type. Models are named in quotes, so that a command need not import them."""
        return _answer_of(cast(Any, cls).__orig_bases__[0])

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some parameters."""
        changed: Self = evolve(cast(Any, self), **changes)
        return changed


@dataclass_transform(frozen_default=True, kw_only_default=True)
def _with_parameters(operation: C, *, kw_only: bool = True) -> C:
    # Slots, equality and a repr would add to the time that a command takes to import an operation.
    return frozen(operation, kw_only=kw_only, slots=False, eq=False, repr=False)


@_with_parameters
class Paged(Operation[Page[R]]):
    """A request for one page of a list of `R`."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = described("The size of a page.", default=100)
    cursor: str | None = optional("The `nextCursor` of the page before.")


@cache
def _answer_of(base: Any) -> Any:
    (answer,) = get_args(base)
    if isinstance(answer, ForwardRef):
        answer = getattr(model, answer.__forward_arg__)
    elif get_origin(answer) is list:
        answer = cast(Any, list)[getattr(model, get_args(answer)[0])]
    return cast(Any, Page)[answer] if get_origin(base) is Paged else answer


@dataclass_transform(frozen_default=True)
def route(line: str, *problems: Problem, status: int = 200, kw_only: bool = False) -> Callable[[C], C]:
    """Declare an operation by its method and path, and the errors that are its own."""

    def declare(operation: C) -> C:
        operation.http_method, operation.path = line.split()
        operation.has_body = operation.http_method in ("POST", "PUT", "PATCH")
        operation.http_status, operation.problems = status, problems
        return _with_parameters(operation, kw_only=kw_only)

    return declare
