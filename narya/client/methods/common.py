"""An operation as a method that has its precise type on either client."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar, overload

from narya.client.base import BaseClient
from narya.client.connection import Connection
from narya.operations import Operation, Paged

P = ParamSpec("P")
R = TypeVar("R")


class Method(Generic[P, R]):
    """An operation as a method: plain on `Client`, and a coroutine on `AsyncClient`."""

    def __init__(self, operation: Callable[P, Operation[R]]) -> None:
        self._operation = operation
        self.__doc__ = operation.__doc__

    @overload
    def __get__(self, client: Connection, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: BaseClient, owner: type) -> Callable[P, Awaitable[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        @wraps(self._operation, updated=())
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client.send(self._operation(*args, **kwargs))

        return self if client is None else method


class EveryItem(Generic[P, R]):
    """A paged operation as an iterator over the items of all its pages: asynchronous on `AsyncClient`."""

    def __init__(self, operation: Callable[P, Paged[R]]) -> None:
        self._operation = operation

    @overload
    def __get__(self, client: Connection, owner: type) -> Callable[P, Iterator[R]]: ...
    @overload
    def __get__(self, client: BaseClient, owner: type) -> Callable[P, AsyncIterator[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client.items(self._operation(*args, **kwargs))

        return self if client is None else method
