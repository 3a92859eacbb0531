"""What every tag uses: ways to declare a field, the error envelope, and pages."""

from types import UnionType
from typing import Any, Generic, Literal, NewType, TypeAlias, TypeVar, Union, get_args, get_origin

from attrs import field, frozen
from msgspec import UNSET, UnsetType

from narya.errors import NaryaError, Problem

T = TypeVar("T")

JsonObject = NewType("JsonObject", dict[str, Any])
"""An object that Narya carries for a tool server, unchanged."""

OPAQUE = (JsonObject, dict[str, Any])
"""The types whose values are never walked: they may be megabytes, and in the host they are undecoded."""


def described(text: str, *, max_bytes: int = 2 * 1024 * 1024, too_large: str = "", **options: Any) -> Any:
    """A field with its OpenAPI description.

    In a request, `max_bytes` bounds the JSON of a list or an object, and `too_large` words the refusal.
    """
    too_large = too_large or f"over the limit of {max_bytes / 2**20:g} MiB"
    return field(metadata={"description": text, "max_bytes": max_bytes, "too_large": too_large}, **options)


def optional(text: str) -> Any:
    return described(text, default=None)


def changeable(text: str) -> Any:
    """A field of a PATCH, typed `T | UnsetType`. It is `UNSET` if absent, so `None` can mean "clear it"."""
    return described(text, default=UNSET)


def alternatives(kind: Any) -> list[Any]:
    """The types that a given value can have: the members of a union, or else `kind` alone."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [member for member in members if member is not UnsetType]


Cause: TypeAlias = Literal["tokens", "refusal"]


class TurnError(NaryaError):
    """What ended a turn, for a client that has to tell apart causes that share a code."""

    def __init__(self, problem: Problem, message: str, cause: Cause | None) -> None:
        super().__init__(problem, message)
        self.cause = cause


@frozen(kw_only=True)
class Error:
    """The envelope of every error."""

    code: str = described("NRY- and four digits.")
    title: str = described("The class of error.")
    message: str = described("The cause, and what to do about it.")
    fields: dict[str, str] | None = optional("What is wrong with each parameter. Only with status 422.")
    cause: Cause | None = optional("Only for a turn that ran out of tokens, or whose model refused.")

    @classmethod
    def of(cls, error: NaryaError) -> "Error":
        fields = None if error.fields is None else dict(error.fields)
        cause = error.cause if isinstance(error, TurnError) else None
        return cls(code=error.code, title=error.title, message=error.message, fields=fields, cause=cause)


@frozen(kw_only=True)
class Page(Generic[T]):
    """One page of a list."""

    items: list[T] = described("The entries on this page.")
    limit: int = described("The most entries that a page holds.")
    next_cursor: str | None = optional("Pass this as `cursor` for the next page. Absent on the last.")


@frozen(kw_only=True)
class Accepted:
    """Work that the host has taken on."""

    id: str = described("What to ask for the outcome by.")
