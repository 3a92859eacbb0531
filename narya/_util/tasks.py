"""Containing our own mistakes: an unexpected error is logged with its traceback, and ends one task alone."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from logging import Logger
from typing import TypeVarTuple

import trio

Args = TypeVarTuple("Args")

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30


@contextmanager
def contained(log: Logger, what: str) -> Iterator[None]:
    try:
        yield
    except* Exception:
        log.exception("Unexpected error in %s", what)


async def keep_running(log: Logger, task: Callable[[], Awaitable[object]]) -> None:
    """Run a task again after each error, less often while they keep coming, until it returns."""
    pause = _FIRST_PAUSE
    while True:
        began = trio.current_time()
        with contained(log, _name_of(task)):
            await task()
            return
        if trio.current_time() - began > _LONGEST_PAUSE:
            pause = _FIRST_PAUSE
        await trio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


class Tasks:
    """The host's nursery. No task that is started through this can end another."""

    def __init__(self, nursery: trio.Nursery, log: Logger) -> None:
        self.nursery, self.log = nursery, log

    def start_soon(self, task: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        async def run() -> None:
            with contained(self.log, _name_of(task)):
                await task(*args)

        self.nursery.start_soon(run, name=_name_of(task))

    def keep_running(self, task: Callable[[], Awaitable[object]]) -> None:
        self.nursery.start_soon(keep_running, self.log, task, name=_name_of(task))


@contextmanager
def ungrouped() -> Iterator[None]:
    """A lone error or interruption reaches the caller as it was raised, not wrapped by our nurseries."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__


def _name_of(task: object) -> str:
    return getattr(task, "__qualname__", None) or repr(task)
