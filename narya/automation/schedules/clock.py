"""Waiting by the wall clock."""

from datetime import UTC, datetime

import trio

# trio's clock stops while the machine sleeps, and ignores a clock that is set, so no wait is longer.
LONGEST_WAIT = 15


def now() -> datetime:
    return datetime.now(UTC)


async def wait_until(moment: datetime | None, sooner: trio.Event) -> None:
    if moment is None:
        await sooner.wait()
        return
    while not sooner.is_set() and (left := (moment - now()).total_seconds()) > 0:
        with trio.move_on_after(min(left, LONGEST_WAIT)):
            await sooner.wait()
