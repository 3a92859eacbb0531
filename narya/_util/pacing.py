"""Long work on the event loop, in turns that are short enough for nobody else to notice."""

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TypeVar

import trio

T = TypeVar("T")
R = TypeVar("R")

# The seconds between checkpoints: about what a small call takes.
_TURN = 0.0002


async def map_in_turns(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Other tasks may run between any two items, so `items` must not be something that they change."""
    results, turn_ends = [], perf_counter() + _TURN
    for item in items:
        if perf_counter() > turn_ends:
            await trio.lowlevel.checkpoint()
            turn_ends = perf_counter() + _TURN
        results.append(function(item))
    return results
